import { SUBSET_SUM_CLAIM, SUBSET_SUM_CLASS, subsetSumSlice } from '#domain/devices/allocator/testing';
import { until } from '#testing';
import { afterEach, expect, it, onTestFinished } from 'vitest';
import { sharedCluster } from './use-cluster.js';

const TIMED_OUT = 'timed out trying to allocate devices';

const env = { BERTH_FILTER_TIMEOUT: '300ms' };
const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, workers: 2, env });
const { client } = cluster;
let generation = 0;
let job = '';

afterEach(() => client.command('job.cancel', { job }));

function slices(first: 'explosive' | 'easy', second: 'explosive' | 'easy') {
  generation++;
  const objects = [
    SUBSET_SUM_CLASS,
    subsetSumSlice('local-1', first, generation),
    subsetSumSlice('local-2', second, generation),
  ];
  return client.command('apply', { objects });
}
const submit = async (options = {}) =>
  (await client.command('job.submit', { command: ['true'], ...options })).job;
const why = async () => (await client.query('why', { of: job })).summary;
const whySays = (text: string) => until(async () => (await why()).includes(text), `why to say ${text}`);
const succeeds = (id: string) =>
  until(
    async () => (await client.query('job.get', { job: id, waitMs: 1000 })).state === 'SUCCEEDED',
    `${id} to succeed`,
  );
const nodeOf = async (id: string) => (await client.query('job.attempts', { job: id })).ended[0]?.node;

const metric = async (name: string) => (await cluster.metric('scheduler', `berth_scheduler_${name}`)) ?? 0;
const searches = (count: number) =>
  until(async () => (await metric('searches')) === count, `${count} searches`);

it('keeps a job waiting when all nodes time out, until a slice changes', async () => {
  const timeouts = () => metric('filter_node_seconds_count{outcome="timed-out"}');
  const before = { timeouts: await timeouts(), seconds: await metric('filter_seconds_sum') };
  await slices('explosive', 'explosive');
  job = await submit({ claims: [SUBSET_SUM_CLAIM] });
  await whySays(`both nodes ${TIMED_OUT}`);
  expect((await client.query('job.get', { job })).state).toBe('PENDING');
  expect((await timeouts()) - before.timeouts).toBeGreaterThanOrEqual(2);
  expect((await metric('filter_seconds_sum')) - before.seconds).toBeGreaterThan(0.5);
  await slices('easy', 'explosive');
  await succeeds(job);
  expect(await nodeOf(job)).toBe('local-1');
});

it('places a job on the node that does not time out', async () => {
  await slices('explosive', 'easy');
  job = await submit({ claims: [SUBSET_SUM_CLAIM] });
  await succeeds(job);
  expect(await nodeOf(job)).toBe('local-2');
});

it('searches on with the gate off, places a plain job meanwhile, and stops on cancel', async () => {
  onTestFinished(() => cluster.change({ env }));
  await cluster.change({ env: { BERTH_FILTER_TIMEOUT: '1ms', BERTH_FEATURE_GATES: 'FilterTimeout=false' } });
  await slices('explosive', 'explosive');
  job = await submit({ claims: [SUBSET_SUM_CLAIM] });
  await searches(2);
  await succeeds(await submit());
  expect(await metric('searches')).toBe(2);
  expect(await metric('filter_node_seconds_count{outcome="timed-out"}')).toBe(0);
  expect(await why()).toContain('being searched for devices');
  await client.command('job.cancel', { job });
  await searches(0);
  expect(await metric('filter_node_seconds_count{outcome="cancelled"}')).toBe(2);
});
