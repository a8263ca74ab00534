import { describe, expect, it } from 'vitest';
import { jobInput } from '../job.js';
import { fillOutputPattern } from '../output-pattern.js';
import { parse } from '../parse.js';
import { RowFiller } from './fill.js';
import { checkColumns, variableOf } from './parameters.js';

const ROW = { lr: '0.10', 'Batch Size': '{lr}', epochs: "$& it's" };
const fill = (text, row = ROW) => new RowFiller(row).text(text);

describe('an argument', () => {
  it.each([
    ['--lr={lr}', '--lr=0.10'],
    ['{LR}/{epochs}', "0.10/$& it's"],
    ['{batch_size} {Batch Size} {batch-size}', '{lr} {lr} {lr}'],
    ['{"lr":{lr}}', '{"lr":0.10}'],
    ['{{lr}} {{}} {{epoch}}', '{lr} {} {epoch}'],
    ['{{sample}}', '{sample}'],
  ])('%s becomes %s', (typed, expected) => expect(fill(typed)).toBe(expected));

  it.each([
    ...['{print $1}', '{print}', '${lr}', '${HOME}', '${{ lr }}', '{a,b}', '{1..3}', 'a{3}', 'HEAD^{tree}'],
    ...['{"a": {}}', "{'a': 1}", 'd = {}', 'f({})', '"{} and {}".format(a, b)', 'print(f"a {x} b")'],
    ...['{{.State}}', '{{ lr }}', '%{http_code}', 'main() {}', 'a {constructor}'],
  ])('%s stays', (typed) => expect(fill(typed)).toBe(typed));

  it.each([
    [
      'out/{epoch}.txt',
      '{epoch} is no column; did you mean {epochs}? (for the braces themselves, write {{epoch}})',
    ],
    ['{ lr }', 'did you mean {lr}?'],
    ['--seed={seed}', '{seed} is no column; the sweep has {lr}, {Batch Size}, {epochs}'],
    ['out/run_{seed}.txt', '{seed} is no column'],
    ['{.}.mp3', "{.} is GNU parallel's"],
    ['out/{}.txt', '{} does not say which value is meant'],
    ['--in={}', '{} does not say which value is meant'],
  ])('%s is refused', (typed, message) => expect(() => fill(typed)).toThrow(message));

  it('takes {} for a line, or for the only column', () => {
    expect(fill('<{}>', { '': 'a {} b' })).toBe('<a {} b>');
    expect(fill('{} {seed}', { seed: '3' })).toBe('3 3');
    expect(fill('{} {seed}', { '': 'a', seed: '3' })).toBe('a 3');
  });

  it('stops before its values fill the memory', () => {
    expect(() => fill('{}'.repeat(60_000), { '': 'x'.repeat(100_000) })).toThrow('the command is over 6');
  });
});

describe('a command', () => {
  const command = (words, row = { '': 'v' }) => new RowFiller(row).command(words);
  const LINE = 'echo "${BERTH_PARAM?}"';

  it.each([
    [['sh', '-c']],
    [['/usr/bin/bash', '-lc']],
    [['bash', '-euo', 'pipefail', '-c']],
    [['bash', '--rcfile', 'x', '-c', '-e', '--']],
    [['conda', 'run', '--no-capture-output', 'bash', '-c']],
    [['env', 'A=1', 'busybox', 'sh', '-xc']],
  ])('%j gets a reference in its line, and values after it', (shell) => {
    expect(command([...shell, 'echo {}', 'name', '{}'])).toEqual([...shell, LINE, 'name', 'v']);
  });

  it("gives a script's own -c the value", () => {
    expect(command(['bash', 'run.sh', '-c', '{}'])).toEqual(['bash', 'run.sh', '-c', 'v']);
  });

  it('knows a shell that a value names', () => {
    expect(command(['{shell}', '-c', 'echo {}'], { '': 'v', shell: 'bash' })).toEqual(['bash', '-c', LINE]);
  });

  it.each([
    [['ssh', '-p', '22', 'host', 'cat', '{}']],
    [['fish', '-c', 'cat {}']],
    [['su', 'me', '-c', 'cat {}']],
  ])('%j is refused', (words) => expect(() => command(words)).toThrow('{} cannot be used here'));

  it('may name the host of ssh', () => {
    expect(command(['ssh', '-p', '22', '{}', 'uptime'])).toEqual(['ssh', '-p', '22', 'v', 'uptime']);
  });
});

describe('columns', () => {
  it('become variables that no program relies on', () => {
    expect(['', 'PATH', 'LD_PRELOAD', 'weight (kg)', 'a=b', 'größe'].map(variableOf)).toEqual([
      ...['BERTH_PARAM', 'BERTH_PARAM_PATH', 'BERTH_PARAM_LD_PRELOAD', 'BERTH_PARAM_WEIGHT_KG'],
      ...['BERTH_PARAM_A_B', 'BERTH_PARAM_GRUD6SSE'],
    ]);
  });

  it('may not share one', () => {
    expect(() => checkColumns(['a.b', 'A B'])).toThrow('would both be BERTH_PARAM_A_B');
  });

  it('name output files, after the fields', () => {
    const fields = { job: 'j', task: 3, attempt: 1, node: 'n', stream: 'stdout' };
    expect(fillOutputPattern('{lr}-{task}.log', fields, { lr: '{job}', task: 'qa' })).toBe('{job}-3.log');
  });
});

describe('a submission', () => {
  const parameters = { digest: 'a'.repeat(64), rows: 5, columns: ['lr', 'epochs'] };
  const specOf = (job) => parse(jobInput, { parameters, ...job }).spec;

  it('has a task for each row, or for those selected, and keeps its command as typed', () => {
    expect(specOf({ command: ['x', '{lr}'], afterEach: ['j-1'] })).toMatchObject({
      tasks: 5,
      command: ['x', '{lr}'],
    });
    expect(specOf({ command: ['x'], array: '1,3-4' })).toMatchObject({ tasks: 3, indexes: '1,3-4' });
  });

  it.each([
    [{ command: ['x'], array: '3-5' }, 'array: selects row 5, but the rows are numbered from 0 to 4'],
    [{ command: ['x'], gang: 2 }, 'gang: cannot be combined with a sweep'],
    [{ command: ['x'], env: { N: '{epoch}' } }, 'env.N: {epoch} is no column'],
    [{ command: ['x'], output: '{epoch}.log' }, '{stream}, {lr}, {epochs}'],
    [{ shell: 'echo $(({epochs} + 1))' }, 'shell: {epochs} cannot be used here: arithmetic'],
  ])('%j is refused', (job, message) => expect(() => specOf(job)).toThrow(message));

  it('is not looked at for placeholders unless it is a sweep', () => {
    expect(specOf({ shell: 'eval {} {{x}}', parameters: undefined }).command[2]).toBe('eval {} {{x}}');
  });
});
