import { expect, it } from 'vitest';
import type { OperationName, Reply, Request, Role } from '#contracts';
import { sha256Hex } from '#runtime';
import type { GcsSettings } from '../../apps/gcs/core/index.js';
import { ADMIN_TOKEN, SERVICE_TOKEN } from './cluster/settings.js';
import { SimulatedCluster } from './cluster/simulated-cluster.js';
import { World } from './world/world.js';

const JOB = { command: ['true'] };
const codeOf = (reply: Reply) => (reply.ok ? 'ok' : reply.error.code);

async function start(settings?: Partial<GcsSettings>) {
  const world = new World(1);
  const cluster = new SimulatedCluster(world, settings);
  await world.runFor(500);
  const leader = cluster.services.requests.responders[0]!;
  /** Straight to the core of the first leader. */
  const send = (name: OperationName, request: Request = {}) =>
    leader.handle(name, { token: ADMIN_TOKEN, ...request });
  const codes = async (...replies: Promise<Reply>[]) =>
    (await world.finish(Promise.all(replies))).map(codeOf);
  const submitted = () => cluster.witness.events.filter(({ type }) => type === 'job.submitted');
  return { world, cluster, leader, send, codes, submitted };
}

it('answers no command, query or refusal from a decision that was not committed', async () => {
  const { world, send, codes, submitted } = await start();
  world.partition('ledger', 'store', 500);
  const replies = [
    send('job.submit', { input: JOB }),
    send('job.list'),
    send('node.undrain', { input: { node: 'x' } }),
  ];
  expect(await codes(...replies)).toEqual(['unavailable', 'unavailable', 'unavailable']);
  await world.runFor(2000);
  expect(submitted()).toEqual([]);
});

it.each<[OperationName, Request]>([
  ['job.submit', { input: JOB }],
  ['job.list', {}],
  ['whoami', { token: 'unknown' }],
])('refuses %s once it is deposed, though it does not know so yet', async (name, request) => {
  const { world, cluster, leader, send, codes, submitted } = await start();
  leader.process.freeze(3000);
  await world.runFor(2900);
  expect(cluster.services.requests.responders).toHaveLength(2);
  expect(await codes(send(name, request))).toEqual(['unavailable']);
  expect(submitted()).toEqual([]);
});

it('acts once for one key: in one commit, in a later one, and under the next leader', async () => {
  const { world, cluster, send, submitted } = await start();
  const request = { token: ADMIN_TOKEN, key: 'once', input: JOB };
  const replies = await world.finish(Promise.all([send('job.submit', request), send('job.submit', request)]));
  replies.push(await world.finish(send('job.submit', request)));
  cluster.leader!.crash(Infinity);
  await world.runFor(2000);
  replies.push(await world.finish(cluster.services.requests.responders[0]!.handle('job.submit', request)));
  expect(replies).toMatchObject(
    Array(4).fill({ ok: true, position: submitted()[0]!.position, result: { job: expect.any(String) } }),
  );
  expect(new Set(replies.map((reply) => JSON.stringify(reply))).size).toBe(1);
  expect(submitted()).toHaveLength(1);
});

it('holds a token to its rate, for that second only', async () => {
  const { world, send, codes } = await start({ requestsPerSecond: 3 });
  const four = Array.from({ length: 4 }, () => send('whoami'));
  expect(await codes(...four, send('whoami', { token: SERVICE_TOKEN }))).toEqual([
    'ok',
    'ok',
    'ok',
    'busy',
    'ok',
  ]);
  await world.runFor(1000);
  expect(await codes(send('whoami'))).toEqual(['ok']);
});

it('queues 4,096 requests of users and refuses the next, but not that of a service', async () => {
  const { send, codes } = await start();
  const flood = Array.from({ length: 4097 }, () => send('whoami'));
  const answered = await codes(
    ...flood,
    send('node.report', { token: SERVICE_TOKEN, input: { reports: [] } }),
  );
  expect(answered).toEqual([...Array(4096).fill('ok'), 'busy', 'ok']);
});

it('keeps each token to its role and its projects', async () => {
  const { world, send, codes } = await start();
  const create = (name: string, role: Role, scope: object) =>
    send('token.create', { input: { name, role, digest: sha256Hex(name), ...scope } });
  await codes(
    create('red', 'submitter', { projects: ['red'] }),
    create('blue', 'submitter', { projects: ['blue'] }),
    create('viewer', 'reader', { projects: ['red'] }),
    create('machine', 'worker', { node: 'n1' }),
  );
  const reply = await world.finish(send('job.submit', { token: 'red', input: JOB }));
  const input = reply.ok && { job: reply.result.job };
  const cases: [string, OperationName, unknown, string][] = [
    ['viewer', 'job.get', input, 'ok'],
    ['viewer', 'job.cancel', input, 'forbidden'],
    ['blue', 'job.get', input, 'unknown-job'],
    ['blue', 'job.cancel', input, 'unknown-job'],
    ['blue', 'job.submit', { ...JOB, project: 'red' }, 'forbidden'],
    ['red', 'node.drain', { node: 'n1' }, 'forbidden'],
    ['machine', 'job.list', {}, 'forbidden'],
    [ADMIN_TOKEN, 'placement.propose', { proposals: [] }, 'forbidden'],
    [SERVICE_TOKEN, 'job.submit', JOB, 'forbidden'],
    ['stranger', 'job.list', {}, 'unauthenticated'],
    ['red', 'job.cancel', input, 'ok'],
  ];
  const answered = await codes(...cases.map(([token, name, input]) => send(name, { token, input })));
  expect(answered).toEqual(cases.map((each) => each[3]));
});
