import { expect, it } from 'vitest';
import { createProgram } from '../program.js';
import { complete, formatCompletion } from './complete.js';
import { wordsOf } from './line.js';
import { BY_PLACE, placeName } from './values.js';

const program = createProgram('0');

async function offered(line) {
  const { kind, offers } = await complete(program, line);
  return kind === 'words' ? offers.map(({ word }) => word) : kind;
}

it.each([
  ['berth und', ['undrain']],
  ['berth __', []],
  ['berth help und', ['undrain']],
  ['berth group re', ['remove']],
  ['berth run --gpu-m', ['--gpu-model', '--gpu-memory']],
  ['berth run --name "a b" --time', ['--timeout']],
  ['berth run --name --time', []],
  ['berth run --strategy STRICT_', ['STRICT_PACK', 'STRICT_SPREAD']],
  ['berth run --strategy=SP', ['--strategy=SPREAD']],
  ['berth jobs --state pending,r', ['pending,running']],
  ['berth completion ', ['bash', 'zsh', 'fish']],
  ['berth service w', ['worker-gateway']],
  ['berth apply -f ', 'files'],
  ['berth login --token-file=', 'files'],
  ['berth run --workdir ', 'folders'],
  ['berth run -- python --ti', 'files'],
  ['berth run python --ti', 'files'],
  ['berth exec j1 -- ls --ta', 'files'],
  ['berth exec j1 --ta', ['--task']],
])('completes "%s"', async (line, expected) => expect(await offered(line)).toEqual(expected));

it('offers a command and its flags as soon as the program has them', async () => {
  const grown = createProgram('0');
  grown.command('zap').option('--zeal <file>');
  expect((await complete(grown, 'berth za')).offers).toMatchObject([{ word: 'zap' }]);
  expect((await complete(grown, 'berth zap --zeal ')).kind).toBe('files');
});

it('names no flag or argument that the program has lost', () => {
  const placesOf = (command) => [
    ...[...command.options, ...command.registeredArguments].map((one) => placeName(command, one)),
    ...command.commands.flatMap(placesOf),
  ];
  expect([...BY_PLACE.keys()].filter((place) => !placesOf(program).includes(place))).toEqual([]);
});

it('splits a line as a shell does, and expands nothing', () => {
  expect(wordsOf(`a  'b c'"d" e\\ f $HOME \\\n '' "g `)).toEqual(['a', 'b cd', 'e f', '$HOME', '', 'g ']);
});

it('gives bash only the part of the word that it replaces, and each meaning as one plain line', () => {
  const offers = [{ word: '--state=running', meaning: 'a\nb\u001b[2J' }];
  expect(formatCompletion({ kind: 'words', offers }, 'berth jobs --state=r', 'r')).toBe(
    'words\nrunning\ta\\nb\\u001b[2J\n',
  );
});
