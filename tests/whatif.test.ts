import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { ownSandbox } from './use-cluster.js';

/** The second job must wait for the first. The third fits in the gap, and the fourth would delay the second. */
const SWF = `; MaxProcs: 4
; UnixStartTime: 1000000000
11  0  0 100 3 -1 -1 3 100 -1 1 1 1
12 10 95 100 4 -1 -1 4 100 -1 1 2 1
14 70  0  10 1 -1 -1 1 500 -1 1 3 1
13 20  0  30 1 -1 -1 1  50 -1 1 3 1
15 80  0   0 1 -1 -1 1  50 -1 1 3 1
`;

/** Two accounts each want both GPUs of one node for an hour. */
const DUMP = `JobID|User|Account|State|Submit|Start|End|Timelimit|NodeList|AllocTRES
1|ann|vision|COMPLETED|2026-03-01T10:00:00|2026-03-01T10:00:00|2026-03-01T11:00:00|02:00:00|g1|cpu=8,gres/gpu:h100=2,gres/gpu=2
2|bob|speech|COMPLETED|2026-03-01T10:30:00|2026-03-01T11:00:00|2026-03-01T12:00:00|02:00:00|g1|cpu=8,gres/gpu:h100=2,gres/gpu=2
`;

it('replays an SWF log with no cluster, and writes when each job starts', async () => {
  const sandbox = ownSandbox();
  writeFileSync(sandbox.at('log.swf.gz'), gzipSync(SWF));
  const startsWith = async (...flags: string[]) => {
    const output = await sandbox.output('whatif', '--swf', 'log.swf.gz', '--starts', 'starts.csv', ...flags);
    return { output, rows: readFileSync(sandbox.at('starts.csv'), 'utf8').trim().split('\n') };
  };
  const { output, rows } = await startsWith('--policy', 'easy');
  expect(rows).toEqual(['job,submit,start', '11,0,0', '12,10,100', '13,20,20', '14,70,200']);
  expect(output).toMatch(/RECORDED +REPLAYED\n.*Skipped 1 row: no run time \(line 7\)/s);
  const larger = await startsWith('--add-nodes', 'cpu=4', '--until', '1m');
  expect(larger.rows.slice(1)).toEqual(['11,0,0', '12,10,10', '13,20,20']);
});

it('compares a dump from standard input with and without more GPUs', async () => {
  const sandbox = ownSandbox();
  const flags = ['--price', 'H100=5', '--add-gpus', 'H100=2', '--html', 'page.html', '--json'];
  const { stdout, stderr } = await sandbox.spawn(['whatif', '--sacct', '-', ...flags], { input: DUMP }).done;
  expect(JSON.parse(stdout).all).toMatchObject({
    recorded: { meanWaitMs: 900_000 },
    before: { meanWaitMs: 900_000, cost: 10 },
    after: { meanWaitMs: 0, cost: 20 },
  });
  expect(stderr).toContain('replaying 2 jobs');
  expect(readFileSync(sandbox.at('page.html'), 'utf8')).toContain('<svg');
});

it('refuses a slip before it replays, and writes nothing', async () => {
  const sandbox = ownSandbox();
  writeFileSync(sandbox.at('jobs.psv'), DUMP);
  const refusals: [string[], RegExp][] = [
    [['--nodes', 'gpu-model=H10'], /^berth: --nodes: .*did you mean "h100"/],
    [['--starts', 'jobs.psv'], /^berth: --starts: jobs.psv is also an input/],
    [['--starts', 'out.csv', '--weight', 'vison=2'], /^berth: --weight: .*did you mean "vision"/],
    [
      ['--starts', 'out.csv', '--since', '2026-04-01'],
      /^berth: jobs.psv: has no job in that period.*2026-03-01/,
    ],
  ];
  for (const [flags, message] of refusals)
    expect(await sandbox.berth('whatif', '--sacct', 'jobs.psv', ...flags)).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
  expect(readFileSync(sandbox.at('jobs.psv'), 'utf8')).toBe(DUMP);
  expect(existsSync(sandbox.at('out.csv'))).toBe(false);
});
