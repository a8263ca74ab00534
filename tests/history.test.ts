import { expect, it } from 'vitest';
import { UsageMeter } from '#client';
import { entitiesOf } from '#contracts';
import { emptyCluster, evolve, timeOf } from '#domain/cluster';
import { reportState } from '#domain/replay';
import { BusyLedger } from '#domain/testing';
import { until } from '#testing';
import { PastWriter } from '#testing/past';
import { ownCluster } from './use-cluster.js';

/** A section of the index, and some more. */
const EVENTS = 67_000;

it('answers from the index of a ledger that had none, as a replay does', async () => {
  const cluster = await ownCluster({
    workers: 0,
    replicas: { scheduler: 0, 'worker-gateway': 0, autoscaler: 0 },
  });
  await cluster.event('timeline.started');
  const events = await cluster.events();
  const ledger = new BusyLedger({ nodes: 50, stepMs: 30_000, largestArray: 2000, seed: 1 });
  for (const event of events) evolve(ledger.cluster, event);
  const writer = await PastWriter.open(cluster);
  ledger.nowMs = Date.now();
  ledger.open();
  while (events.length < EVENTS) {
    while (ledger.unread.length < 4000) ledger.step();
    if (events.length + ledger.unread.length >= EVENTS) ledger.close();
    const batch = ledger.take();
    events.push(...batch);
    await writer.append(batch);
  }
  await writer.close(['[["head",1]]']);
  await cluster.restart('gcs');

  const [from, to] = [events[10_000], events[66_500]];
  const query = { by: ['project', 'day'], fromMs: timeOf(from), toMs: timeOf(to) };
  const meter = new UsageMeter(query);
  for (const event of events) meter.see(event);
  const usage = meter.finish(0);
  expect(await cluster.json('usage', '--by', 'project,day', '--from', from.time, '--to', to.time)).toEqual(
    usage,
  );

  await until(async () => (await cluster.metric('gcs', 'berth_kept_snapshot_position')) > 30_000);
  const { time, data } = events.slice(41_000).find(({ type }) => type === 'attempt.placed');
  const moment = events.findIndex((event) => event.time > time);
  const then = emptyCluster();
  for (const event of events.slice(0, moment)) evolve(then, event);
  const [state, history, drains] = await Promise.all([
    cluster.json('audit', 'state', '--at', time),
    cluster.json('audit', 'history', data.job),
    cluster.output('events', '--type', 'node.draining', '--json'),
  ]);
  const positions = (some) => some.map(({ position }) => position);
  expect(state).toEqual(JSON.parse(JSON.stringify({ time, ...reportState(then) })));
  expect(positions(history)).toEqual(
    positions(events.filter((event) => entitiesOf(event).includes(data.job))),
  );
  expect(positions(drains.split('\n').map((line) => JSON.parse(line)))).toEqual(
    positions(events.filter(({ type }) => type === 'node.draining')),
  );

  await cluster.restart('gcs');
  expect(await cluster.client.usage(query)).toEqual(usage);
});
