import { connect } from 'nats';
import { expect, it, onTestFinished } from 'vitest';
import { STREAMS } from '#contracts';
import { DEFAULT_RULES } from '#domain/cluster';
import { until } from '#testing';
import { ownCluster } from './use-cluster.js';

it('records the rules once when a gcs with other settings takes over, and never otherwise', async () => {
  const replicas = { scheduler: 0, 'worker-gateway': 0, autoscaler: 0 };
  const cluster = await ownCluster({ workers: 0, replicas });
  const recorded = async () => (await cluster.events('rules.changed')).map(({ data }) => data);
  const stateAt = (position: number, ...flags: string[]) =>
    cluster.output('audit', 'state', '--at', String(position), ...flags);
  await cluster.restart('gcs');
  expect(await recorded()).toEqual([]);

  await cluster.change({ env: { BERTH_MEMORY_LADDER: '1Gi,4Gi', BERTH_ADMIT_WITHIN: '3s' } });
  await cluster.restart('gcs');
  const changed = { ...DEFAULT_RULES, memoryLadderBytes: [2 ** 30, 2 ** 32], admitWithinMs: 3000 };
  expect(await recorded()).toEqual([changed]);

  const { position } = await cluster.event('rules.changed');
  expect(await cluster.output('events', '--type', 'rules.changed')).toMatch(
    /rules\.changed +gcs .*admitWithinMs=3000/,
  );
  expect(await stateAt(position)).toContain('Rules: memory ladder 1Gi,4Gi, yield after 60s, admit within 3s');
  expect(JSON.parse(await stateAt(position, '--json')).rules).toEqual(changed);
  expect(JSON.parse(await stateAt(position - 1, '--json')).rules).toEqual(DEFAULT_RULES);

  // No project can be named `_cluster`, so no team's subjects and no project's token cover the event.
  const nats = await connect(cluster.natsOptions);
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  const subject = { last_by_subj: 'berth.v1.events.rules.changed._cluster' };
  const message = await until(() => streams.getMessage(STREAMS.events, subject).catch(() => undefined));
  expect(message.json()).toMatchObject({ type: 'rules.changed', schemaversion: 1, data: changed });
  const { secret } = await cluster.client.createToken({ name: 'team', role: 'reader', projects: ['vision'] });
  expect((await cluster.clientOf(secret).query('events.list', {})).entries).toEqual([]);

  await cluster.change({ env: {} });
  expect(await recorded()).toEqual([changed, DEFAULT_RULES]);
  await cluster.verify();
});
