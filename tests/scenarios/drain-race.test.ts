import { expect, it, onTestFinished } from 'vitest';
import { TcpProxy } from '#testing';
import { ownCluster } from '../use-cluster.js';
import { ScriptedWorker } from './scripted-worker.js';

const NODES = Array.from({ length: 10 }, (_, index) => `node-${index}`);
const DRAINS = 1000;

it('places nothing on a draining node while 1,000 drains race two schedulers, one of them delayed', async () => {
  const proxy = await TcpProxy.open();
  onTestFinished(() => proxy.close());
  const cluster = await ownCluster({
    workers: 0,
    replicas: { scheduler: 2, autoscaler: 0 },
    env: { BERTH_SILENCE_TIMEOUT: '5m' },
    adjust: (program) =>
      program.name === 'scheduler-2'
        ? {
            ...program,
            env: { ...program.env, BERTH_NATS_URL: proxy.inPlaceOf(program.env!.BERTH_NATS_URL!) },
          }
        : program,
  });
  const { client } = cluster;
  await Promise.all(NODES.map((node) => ScriptedWorker.join(cluster, node)));
  proxy.delayMs = 30;
  const job = await client.submit({ command: ['true'], array: 1_000_000 });
  await cluster.event('attempt.ended');

  const tooLate = (scheduler) =>
    cluster.metric(scheduler, 'berth_scheduler_refused_total{reason="node-draining"}');
  // The race counts only if the delayed scheduler really proposed a node that was draining by then.
  do {
    await Promise.all(
      NODES.map(async (node) => {
        for (let round = 0; round < DRAINS / NODES.length; round++) {
          await client.command('node.drain', { node });
          await client.command('node.undrain', { node });
        }
      }),
    );
  } while (!(await tooLate('scheduler-2')));
  await client.command('job.cancel', { job });

  const draining = new Set();
  const seen = { drains: 0, placed: 0, misplaced: 0 };
  for (const { type, data } of await cluster.events()) {
    if (type === 'node.draining') seen.drains += Number(Boolean(draining.add(data.node)));
    if (type === 'node.undrained') draining.delete(data.node);
    if (type === 'attempt.placed') seen[draining.has(data.node) ? 'misplaced' : 'placed']++;
  }
  expect(seen.misplaced).toBe(0);
  expect(seen.drains).toBeGreaterThanOrEqual(DRAINS);
  expect(seen.placed).toBeGreaterThan(100);
  await cluster.verify();
}, 240_000);
