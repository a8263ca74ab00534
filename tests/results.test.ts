import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { until } from '#servers';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({
  replicas: { autoscaler: 0 },
  workers: 2,
  env: { BERTH_RESULTS_LIMIT: '2Mi' },
});

const sh = (cwd, script) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });

function project(script = '') {
  const cwd = mkdtempSync(cluster.at('project'));
  sh(cwd, script);
  const berth = (...args) => cluster.spawn(args, { cwd }).done;
  const run = (line, ...flags) => berth('run', '--workdir', '.', ...flags, '--shell', line);
  return { cwd, berth, run };
}

it('ships what git would track, and brings back what the task made though git ignores it', async () => {
  const { cwd, berth, run } = project(`
    git init -q; printf 'outputs\\n*.csv\\n' > .gitignore; echo secret.env > .git/info/exclude
    touch secret.env tracked.csv other.csv; git add -f tracked.csv; echo old > "$(printf 'caf\\351')"`);
  const ran = await run(
    'ls *.*; cat caf*; echo new | tee caf* > /dev/null; mkdir outputs; seq 200000 > outputs/model.pt',
  );
  expect(ran).toMatchObject({ code: 0, stdout: 'tracked.csv\nold\n' });
  const [, job] = /2 files \(1\.2\d*Mi\) to bring back: berth fetch (\S+)/.exec(ran.stderr);

  expect(await berth('fetch', job)).toMatchObject({ code: 1, stderr: expect.stringContaining('caf\\xe9') });
  expect(existsSync(`${cwd}/outputs`)).toBe(false);
  expect(await berth('fetch', '--force', job)).toMatchObject({ code: 0 });
  expect(sh(cwd, 'seq 200000 | cmp - outputs/model.pt; cat caf*')).toBe('new\n');
});

it('resumes from a checkpoint on another node after a drain', async () => {
  const { cwd, berth, run } = project('touch fresh');
  const ready = `${cwd}.ready`;
  const line = `
    if [ -e checkpoint ]; then echo "$(cat checkpoint), $(ls), then $BERTH_NODE" > model; exit; fi
    rm fresh; trap 'echo "step 7 on $BERTH_NODE" > checkpoint; exit 1' TERM
    touch ${ready}; sleep 600 & wait`;
  const job = (await run(line, '--detach')).stdout.trim();
  await until(() => existsSync(ready));
  const { node } = (await cluster.event('attempt.started', { job })).data;
  await cluster.client.command('node.drain', { node, deadline: '10s', grace: '10s' });
  expect((await cluster.client.wait(job)).state).toBe('SUCCEEDED');
  await cluster.client.command('node.undrain', { node });

  expect(await berth('fetch', job, '--into', 'back')).toMatchObject({ code: 0 });
  const other = node === 'local-1' ? 'local-2' : 'local-1';
  expect(sh(cwd, 'ls back; cat back/model')).toBe(
    `checkpoint\nmodel\nstep 7 on ${node}, checkpoint, then ${other}\n`,
  );
});

it("fetches what a failed array's tasks collected, and says where the one that is too large stays", async () => {
  const { cwd, berth, run } = project();
  const line =
    'touch scratch; head -c $((BERTH_TASK_INDEX * 3000000 + 1)) /dev/zero > a.bin; exit $BERTH_TASK_INDEX';
  const ran = await run(line, '--array', '2', '--collect', '*.bin');
  const [, job] = /berth fetch (\S+)/.exec(ran.stderr);
  const [kept, path] = /the results of task 1 are not stored .* on local-\d in (\S+) until/.exec(ran.stderr);
  expect(readFileSync(`${path}/a.bin`)).toHaveLength(3_000_001);

  expect(await berth('fetch', job)).toMatchObject({ code: 1, stderr: expect.stringContaining(kept) });
  expect(sh(cwd, 'find . -type f')).toBe('./0/a.bin\n');
});

it('collects from a task that outlived its worker', async () => {
  const { cwd, berth, run } = project('echo 1 > a; echo 2 > b');
  const line = `cp -p a b; touch ${cwd}.ready; until [ -e ${cwd}.go ]; do sleep 0.05; done`;
  const job = (await run(line, '--detach')).stdout.trim();
  await until(() => existsSync(`${cwd}.ready`));
  await cluster.restart((await cluster.event('attempt.started', { job })).data.node);
  writeFileSync(`${cwd}.go`, '');
  await cluster.client.wait(job);
  expect(await berth('fetch', '--list', job)).toMatchObject({ code: 0, stdout: '      2B  b\n' });
});
