import { existsSync, mkdirSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { Cloud, noInstances, Pool } from './pool.js';

const cluster = await sharedCluster({ workers: 0 });
const cloud = await Cloud.start(cluster);
const reasons = async (pool) =>
  (await pool.events('failed')).map(({ data }) => `${data.step}: ${data.reason}`);

it.each(['kill-before', 'kill-after'])(
  'launches once and leaks nothing on a %s each provider call',
  async (fault) => {
    // A fault goes to the next call, whichever instance that is for.
    await noInstances(cluster);
    const pool = await Pool.apply(cluster, fault);
    const killAt = async (call, provoke?) => {
      await cluster.ready('autoscaler');
      const victim = cluster.pid('autoscaler');
      cloud.put('victim', String(victim));
      await cloud.fault(call, fault, provoke);
      await until(() => cluster.pid('autoscaler') !== victim);
    };
    let job;
    await killAt('launch', async () => (job = await pool.submitHeld()));
    await killAt('list');
    await pool.reaches('running');
    await killAt('terminate', () => pool.release());
    await pool.succeeds(job);
    const [instance] = await pool.reaches('terminated');
    expect(await pool.reaches('requested')).toEqual([instance]);
    expect([cloud.calls(`created ${fault}`), cloud.machines(pool)]).toEqual([[`created ${instance}`], []]);
  },
);

it('loses nothing to a provider that fails, prints garbage or omits an instance', async () => {
  await noInstances(cluster);
  mkdirSync(cloud.at('machines', 'flaky-stranger'));
  const pool = await Pool.apply(cluster, 'flaky');
  cloud.put('fault.launch', 'fail garbage');
  const job = await pool.submitHeld();
  await until(() => cloud.calls('created flaky').length > 0);
  for (const fault of ['omit', 'garbage', 'fail']) await cloud.fault('list', fault);
  await pool.reaches('running');
  for (const fault of ['omit', 'omit', 'omit', 'omit']) await cloud.fault('list', fault);
  await cloud.fault('terminate', 'fail', async () => pool.release());
  await pool.succeeds(job);
  await pool.reaches('terminated');
  expect(await reasons(pool)).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^launch: .*code 3/),
      expect.stringMatching(/^terminate: .*code 3/),
    ]),
  );
  expect((await cluster.client.query('job.attempts', { job })).ended).toHaveLength(1);
  expect(cloud.calls('created flaky')).toHaveLength(1);
  // The machine that it did not launch is still there.
  expect([cloud.machines(pool), cloud.calls('terminate flaky-stranger')]).toEqual([['flaky-stranger'], []]);
});

it('serves other work while a launch hangs, and ends the program that hung', async () => {
  const stuck = await Pool.apply(cluster, 'stuck', { provider: 'hasty', parameters: { launch: 'hang' } });
  const other = await Pool.apply(cluster, 'other');
  const job = await stuck.submit();
  await stuck.reaches('requested');
  await until(async () => (await cluster.output('why', job)).includes('waiting for 1 node of type stuck'));
  await other.succeeds(await other.submit());
  await stuck.reaches('failed');
  await cluster.output('cancel', job);
  await stuck.reaches('terminated');
  expect((await reasons(stuck))[0]).toBe('launch: the provider gave no answer within 3 s');
  await until(() => !cluster.processes().some(({ commandLine }) => commandLine.endsWith('cloud.mjs launch')));
});

it('backs off from a type that is sold out or never joins, and tries the next', async () => {
  const labels = { pool: 'dear' };
  const soldOut = await Pool.apply(cluster, 'sold-out', {
    labels,
    price: 1,
    parameters: { launch: 'refuse' },
  });
  const silent = await Pool.apply(cluster, 'silent', {
    labels,
    price: 2,
    joinTimeout: '2s',
    parameters: { neverBoots: 'yes' },
  });
  const dear = await Pool.apply(cluster, 'dear', { price: 3 });
  await dear.succeeds(await dear.submit());
  const [ghost] = await silent.reaches('terminated');
  expect((await reasons(soldOut))[0]).toBe('launch: its provider refused: sold out');
  expect((await reasons(silent))[0]).toBe('join: it did not join within 2 s');
  expect(existsSync(cloud.at('machines', ghost))).toBe(false);
  expect((await cluster.client.query('token.list', {})).tokens.map(({ name }) => name)).not.toContain(ghost);
});

it('turns a spot notice into a drain, and starts the replacement while the work still runs', async () => {
  const pool = await Pool.apply(cluster, 'spot', { spot: true, max: 1 });
  const job = await pool.submitHeld();
  const [doomed] = await pool.reaches('running');
  await until(async () => (await cluster.client.query('job.get', { job })).state === 'RUNNING');
  cloud.put(`notice.${doomed}`, new Date(Date.now() + 600_000).toISOString());
  await pool.reaches('running', 2);
  expect(await cluster.client.query('node.get', { node: doomed })).toMatchObject({
    drain: { reason: 'preemption' },
    attempts: 1,
  });
  pool.release();
  await pool.succeeds(job);
  expect(await pool.reaches('terminated', 2)).toContain(doomed);
});

it('lets a standby take over from a frozen leader, which does nothing when it wakes', async () => {
  onTestFinished(() => cluster.change({ replicas: {} }));
  await cluster.change({ replicas: { autoscaler: 2 } });
  const leads = async (name) =>
    /^berth_leading 1$/m.test(
      await (await fetch(`http://127.0.0.1:${cluster.record.ports[name]}/metrics`)).text(),
    );
  const leader = await until(
    async () =>
      ((await leads('autoscaler')) && 'autoscaler') || ((await leads('autoscaler-2')) && 'autoscaler-2'),
  );
  const pool = await Pool.apply(cluster, 'standby');
  await cluster.freeze(leader);
  const job = await pool.submitHeld();
  await pool.reaches('running');
  await cluster.resume(leader);
  await until(async () => !(await leads(leader)));
  pool.release();
  await pool.succeeds(job);
  await pool.reaches('terminated');
  expect(cloud.calls('launch standby')).toHaveLength(1);
});
