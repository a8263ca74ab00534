import { writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { expect, it } from 'vitest';
import { REPOSITORY } from '#testing';
import { ownSandbox } from '../use-cluster.js';
import { follow, notRun, prints, type Step } from './follow.js';

const fenced = (language: string, text: string): string => `\`\`\`${language}\n${text}\n\`\`\`\n`;
const sh = (text: string): string => fenced('sh', text);

function followText(text: string, blocks: Record<string, Step> = {}) {
  const box = ownSandbox();
  writeFileSync(box.at('page.md'), text);
  return follow(relative(REPOSITORY, box.at('page.md')), box, { blocks });
}

it('carries the folder, the variables and the files shown from block to block', () =>
  followText(
    sh('cd examples; own=1; export SHARED=2\nsh -c "exit 3" # exits with 3') +
      fenced('yaml', '# a.yaml\nb: c') +
      sh('tail -1 ../examples/a.yaml; echo $own; sh -c \'echo "[$own]" $SHARED\'').replace(/^(?=.)/gm, '  '),
    { tail: prints(/^b: c\n1\n\[\] 2\n$/) },
  ));

it.each<[string, string, Record<string, Step>, string]>([
  ['a command that fails in a pipe', sh('false | cat\ntrue'), {}, 'This block failed'],
  ['another exit status than the comment gives', sh('true # exits with 3\ntrue'), {}, 'This block failed'],
  ['other output', sh('echo a'), { echo: prints('b') }, 'to match'],
  ['a transcript', fenced('console', '$ true'), {}, 'nothing would run'],
  ['a step that runs nothing', sh('true'), { true: () => Promise.resolve() }, 'nothing ran'],
  ['a step whose block is gone', sh('true'), { docker: notRun('no Docker') }, 'with "docker"'],
  [
    'bad syntax in a block that is not run',
    sh('docker "'),
    { docker: notRun('no Docker') },
    'unexpected EOF',
  ],
])('fails for %s', (_, text, blocks, error) => expect(followText(text, blocks)).rejects.toThrow(error));
