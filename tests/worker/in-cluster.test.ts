import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';

const MIB = 2 ** 20;
const cluster = await sharedCluster({ worker: { cpu: 4, memory: '4Gi', args: ['--orphan-timeout', '5m'] } });
const endsOf = async (job: string) =>
  (await cluster.events('attempt.ended')).map(({ data }) => data).filter((ended) => ended.job === job);

it('runs a task that needs 300 MiB and asks for 64 MiB, after escalation', async () => {
  // It holds the memory until it is killed, so that a slow machine's samples cannot miss it.
  const script = `vec($x, ${300 * MIB}, 8) = 1; sleep 600 if $ENV{BERTH_MEMORY_BYTES} < ${300 * MIB}`;
  const job = await cluster.output('run', '--detach', '--memory', '64Mi', '--', 'perl', '-e', script);
  await cluster.output('wait', job);
  const ends = await endsOf(job);
  expect(ends[0]).toMatchObject({ reason: 'OOM', verdict: { spends: 'escalation' } });
  expect(ends.at(-1)).toMatchObject({ exitCode: 0, resources: { memoryBytes: 512 * MIB } });
  expect(ends.at(-1)!.peakMemoryBytes).toBeGreaterThan(300 * MIB);
});

it('ships a folder with its links', async () => {
  mkdirSync(cluster.at('project'));
  writeFileSync(cluster.at('project/data'), 'shipped');
  symlinkSync('/bin/cat', cluster.at('project/show'));
  expect(await cluster.output('run', '--workdir', cluster.at('project'), '--', './show', 'data')).toBe(
    'shipped',
  );
});

it('runs a task once, with all its output, across kill -9 of its worker', async () => {
  const [runs, go] = [cluster.at('runs'), cluster.at('go')];
  writeFileSync(runs, '');
  const line = `echo before; echo x >>${runs}; until [ -e ${go} ]; do sleep 0.05; done; echo after`;
  const job = await cluster.output('run', '--detach', '--', 'sh', '-c', line);
  await until(() => readFileSync(runs, 'utf8') !== '');
  // A slow restart must not count as the node's death.
  await cluster.kill('worker-gateway', { restart: false });
  await cluster.kill('local-1', { restart: false });
  writeFileSync(go, '');
  await Promise.all([cluster.restart('local-1'), cluster.restart('worker-gateway')]);
  await cluster.output('wait', job);
  expect([readFileSync(runs, 'utf8'), await cluster.output('logs', job)]).toEqual(['x\n', 'before\nafter']);
  await cluster.verify();
});
