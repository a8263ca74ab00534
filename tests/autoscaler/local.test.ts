import { existsSync, readFileSync } from 'node:fs';
import { connect } from 'nats';
import { expect, it, onTestFinished } from 'vitest';
import { GENESIS, NODE_TYPE_LABEL, STREAMS } from '#contracts';
import { chain } from '#runtime';
import { identify, isAlive, kill, listProcesses, signal } from '#servers';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { noInstances, Pool } from './pool.js';

const DRA = { apiVersion: 'resource.k8s.io/v1', metadata: { name: 'fpga' } };
const cluster = await sharedCluster({
  workers: 0,
  env: { BERTH_CLOSED_TIMEOUT: '2s' },
});
const local = (name, fields = {}) => Pool.apply(cluster, name, { provider: 'local', ...fields });
const workersOf = ({ name }) =>
  cluster.processes().filter(({ commandLine }) => commandLine.includes(`--name ${name}-`));

it('brings up exactly four nodes for a gang of four, and returns to zero', async () => {
  await noInstances(cluster);
  const retiredBefore = (await cluster.events('node.retired')).length;
  // The first nodes are past their idle timeout before the last has joined.
  const pool = await local('gang', { idleTimeout: '1ms', price: 0.25 });
  const job = await pool.submitHeld({ gang: 4 });
  await pool.reaches('running', 4);
  expect(await cluster.output('scale', 'status')).toMatch(
    new RegExp(`Cost an hour: 1\n[^]*RUNNING[^]*requested +for job ${job}`),
  );
  const nodes = (await cluster.json('nodes')).filter(({ state }) => state !== 'RETIRED');
  expect(nodes.map(({ labels }) => labels[NODE_TYPE_LABEL])).toEqual(Array(4).fill('gang'));
  expect((await cluster.client.query('token.list', {})).tokens.map(({ node }) => node)).toEqual(
    nodes.map(({ name }) => name),
  );

  pool.release();
  await pool.succeeds(job);
  const [first] = await pool.reaches('terminated', 4);
  const events = await pool.events();
  expect(events.filter(({ data }) => data.instance === first).map(({ type }) => type.slice(9))).toEqual(
    'requested allocated running draining terminating terminated'.split(' '),
  );
  expect(events).toHaveLength(4 * 6);
  expect(await cluster.events('node.retired')).toHaveLength(retiredBefore + 4);
  expect([workersOf(pool), (await cluster.client.query('token.list', {})).tokens]).toEqual([[], []]);
});

it('chains its events, and publishes them by verb and type', async () => {
  const pool = await local('brief', { idleTimeout: '1ms' });
  await pool.succeeds(await pool.submit());
  await pool.reaches('terminated');
  const { entries, head } = await cluster.client.query('scale.events', {});
  expect(entries.reduce((cursor, { text }) => chain(cursor, text), GENESIS)).toMatchObject(head);
  const nats = await connect(cluster.natsOptions);
  const { streams } = await nats.jetstreamManager();
  const last = await until(() =>
    streams
      .getMessage(STREAMS.scaling, { last_by_subj: 'berth.v1.scaling.terminated.brief' })
      .catch(() => undefined),
  );
  await nats.close();
  expect(last.json()).toMatchObject({ source: '/berth/autoscaler', type: 'instance.terminated' });
});

it('launches nothing for the long queue of a project at its limit, until that is raised', async () => {
  const { client } = cluster;
  const limitTo = (cpu) =>
    client.command('apply', { objects: [{ kind: 'Project', name: 'capped', limit: { cpu } }] });
  await limitTo(1);
  const pool = await local('capped', { idleTimeout: '1ms' });
  const job = await pool.submitHeld({ project: 'capped', array: 500 });
  await cluster.event('attempt.started', { job });
  await until(async () => /limits hold back 499\n/.test(await cluster.output('scale', 'status')));
  await until(async () =>
    /no node is launched for it: project capped is at its limit/.test(
      (await client.query('why', { of: job })).summary,
    ),
  );
  expect(await pool.events('requested')).toHaveLength(1);

  await limitTo(2);
  await cluster.event('attempt.placed', { job, task: 1 });
  await client.command('job.cancel', { job });
  await pool.reaches('terminated', 2);
  expect(await pool.events('requested')).toHaveLength(2);
});

it('explains a group that fits no type, and serves a job that needs devices', async () => {
  const pool = await local('devices', {
    resources: { cpu: 1, memory: '1Gi', gpu: 1, licence: 0.5 },
    gpuModel: 'L4',
    devices: [
      {
        ...DRA,
        kind: 'ResourceSlice',
        spec: {
          driver: 'fpga.example.com',
          pool: { name: 'p', resourceSliceCount: 1 },
          nodeName: 'any',
          devices: [{ name: 'd' }],
        },
      },
    ],
  });
  const selectors = [{ cel: { expression: 'device.driver == "fpga.example.com"' } }];
  await cluster.client.command('apply', { objects: [{ ...DRA, kind: 'DeviceClass', spec: { selectors } }] });
  const claims = [
    { name: 'c', devices: { requests: [{ name: 'r', exactly: { deviceClassName: 'fpga' } }] } },
  ];
  await cluster.output('group', 'create', 'huge', '--bundle', 'cpu=64');
  await pool.succeeds(
    await pool.submit({ command: ['true'], gpuModel: 'L4', resources: { licence: 0.5 }, claims }),
  );
  await until(async () => (await cluster.output('why', 'huge')).includes('no node type could serve it'));
  await cluster.output('group', 'remove', 'huge');
  expect(await pool.events('requested')).toHaveLength(1);
});

it('launches one node for a group that lost one, and its workers outlive the autoscaler', async () => {
  const pool = await local('group');
  const bundles = [{ cpu: 1, count: 2, selector: 'pool=group' }];
  await cluster.client.command('group.create', { name: 'pair', strategy: 'STRICT_SPREAD', bundles });
  await until(async () => (await cluster.events('group.placed')).length === 1);
  await cluster.kill('autoscaler');
  const [lost, kept] = workersOf(pool);
  process.kill(lost.pid, 'SIGKILL');
  await until(async () => (await cluster.events('group.placed')).length === 2);
  await pool.reaches('terminated');
  expect(await pool.events('requested')).toHaveLength(3);
  expect(workersOf(pool)).toContainEqual(expect.objectContaining({ pid: kept.pid }));
  await cluster.output('group', 'remove', 'pair');
});

it('never kills a job that arrives as its node is being scaled down', async () => {
  const pool = await local('racing', { idleTimeout: '1ms' });
  const jobs = [];
  for (const delayMs of [0, 100, 130, 160, 190, 250]) {
    // The delays sweep the moment at which the drain is decided.
    await new Promise((resolve) => setTimeout(resolve, delayMs));
    jobs.push(await pool.submit({ command: ['sleep', '0.1'] }));
    await pool.succeeds(jobs.at(-1));
  }
  const endings = (await cluster.events('attempt.ended')).filter(({ data }) => jobs.includes(data.job));
  expect(endings.map(({ data }) => data.reason)).toEqual(jobs.map(() => 'EXITED'));
  await cluster.verify();
});

/** A job whose first attempt has a child outside its process group, which can outlive a killed keeper. */
async function runningTask(name, lease) {
  const pool = await local(name, { idleTimeout: '1ms' });
  const file = cluster.at(`${name}.pid`);
  const job = await pool.submit({
    shell: `[ -e ${file} ] && exit; setsid sh -c 'echo $$ > ${file}; exec sleep 600' & wait`,
    lease,
  });
  const { node } = (await cluster.event('attempt.started', { job })).data;
  const child = identify(await until(() => existsSync(file) && Number(readFileSync(file, 'utf8'))));
  onTestFinished(() => kill(child));
  const worker = workersOf(pool).find(({ commandLine }) => commandLine.includes(node));
  const evidence = async () => (await cluster.event('attempt.ended', { job })).data.evidence;
  return { pool, job, node, child, worker, evidence };
}

it('vouches for a dead worker once its keeper has ended its task', async () => {
  const { pool, job, child, worker, evidence } = await runningTask('vouched', '1h');
  await kill(worker);
  expect([await evidence(), isAlive(child)]).toEqual(['retired', false]);
  await pool.succeeds(job);
});

it("waits for the lease while a dead worker's task runs, and then ends it with its instance", async () => {
  const { pool, job, node, child, worker, evidence } = await runningTask('lapsed', '5s');
  // Frozen, the worker cannot clear up after the keepers.
  signal(worker, 'SIGSTOP');
  await Promise.all(
    listProcesses()
      .filter(({ parent }) => parent === worker.pid)
      .map(kill),
  );
  await kill(worker);
  await cluster.event('attempt.lost', { job });
  expect(await evidence()).toBe('lease-lapsed');
  await until(async () => (await pool.reaches('terminated')).includes(node));
  expect(isAlive(child)).toBe(false);
  await pool.succeeds(job);
});
