import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'nats';
import pg from 'pg';
import { afterAll, beforeEach, describe, expect, it } from 'vitest';
import { WebSocket } from 'ws';
import { LIMITS, WORKER_PATH } from '#contracts';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ workers: 0, replicas: { gcs: 2, scheduler: 0, autoscaler: 0 } });
const { token, serviceToken, ports } = cluster.record;
const nats = await connect(cluster.natsOptions);
afterAll(() => nats.close());

const urlOf = (name: string, path: string) => `http://127.0.0.1:${ports[name]}${path}`;
const metricsOf = async (name: string) => (await fetch(urlOf(name, '/metrics'))).text();
const leads = async (name: string) => (await metricsOf(name)).includes('\nberth_gcs_leading 1');
const roles = async () =>
  (await cluster.leader()) === 'gcs' ? (['gcs', 'gcs-2'] as const) : (['gcs-2', 'gcs'] as const);

async function http(name: string, path: string, body: unknown, { method = 'POST', headers = {} } = {}) {
  const init = { method, body, duplex: 'half', headers: { authorization: `Bearer ${token}`, ...headers } };
  const response = await fetch(urlOf(name, path), init as RequestInit);
  return { status: response.status, headers: response.headers, ...((await response.json()) as object) };
}

async function overNats(subject: string, request: object) {
  const answer = await nats.request(subject, JSON.stringify(request), { timeout: 30_000 });
  return answer.json<{ result: Record<string, never> }>();
}

describe.each([
  ['the leader', 0],
  ['a standby', 1],
] as const)('the HTTP API of %s', (_, role) => {
  const post = async (path: string, body: unknown, headers = {}) =>
    http((await roles())[role], path, body, { headers });

  it('acts once on a command that is sent twice with one key', async () => {
    const submit = () =>
      post('/v1/commands/job.submit', '{"command":["true"]}', { 'idempotency-key': `key-${role}` });
    const { headers, ...first } = await submit();
    expect(first).toMatchObject({ status: 200, ok: true, result: { job: expect.any(String) } });
    expect(await submit()).toMatchObject(first);
    expect(headers.has('access-control-allow-origin')).toBe(false);
  });

  it('takes a body up to the limit, and none at all', async () => {
    for (const body of ['', '{}'.padEnd(LIMITS.requestBytes)])
      expect(await post('/v1/queries/whoami', body)).toMatchObject({ result: { role: 'administrator' } });
  });

  it.each([
    ['malformed JSON', '/v1/queries/whoami', '{', {}, 400, 'invalid'],
    ['deep nesting', '/v1/queries/whoami', '['.repeat(1e5) + ']'.repeat(1e5), {}, 400, 'invalid'],
    ['a malformed type', '/v1/queries/whoami', '{', { 'content-type': ';' }, 400, 'invalid'],
    [
      'a body over the limit',
      '/v1/queries/whoami',
      '{}'.padEnd(LIMITS.requestBytes + 1),
      {},
      413,
      'too-large',
    ],
    [
      'a cookie',
      '/v1/queries/whoami',
      '{}',
      { authorization: '', cookie: `token=${token}` },
      401,
      'unauthenticated',
    ],
    ['a wrong token', '/v1/queries/whoami', '{}', { authorization: 'Bearer wrong' }, 401, 'unauthenticated'],
    ['a command as a query', '/v1/queries/job.submit', '{}', {}, 404, 'unknown-operation'],
    [
      'an internal operation',
      '/v1/queries/ledger.snapshot',
      '{}',
      { authorization: `Bearer ${serviceToken}` },
      404,
      'unknown-operation',
    ],
    ['an unknown route', '/v1/internal/ledger.snapshot', '{}', {}, 404, 'unknown-route'],
    ['a malformed path', '/v1/queries/%zz', '{}', {}, 400, 'invalid'],
  ])('refuses %s', async (_, path, body, headers, status, code) => {
    expect(await post(path, body, headers)).toMatchObject({ status, ok: false, error: { code } });
  });

  it('refuses a body of unstated length once it passes the limit', async () => {
    const body = new Blob([Buffer.alloc(3 * LIMITS.requestBytes, ' ')]).stream();
    expect(await post('/v1/queries/whoami', body)).toMatchObject({ status: 413 });
  });
});

it('turns large requests away while too many are arriving, and serves small ones', async () => {
  const headers = { authorization: 'Bearer unchecked', 'content-length': LIMITS.requestBytes };
  const statuses: unknown[] = [];
  const stalled = Array.from({ length: 80 }, () =>
    request(urlOf('gcs', '/v1/queries/whoami'), { method: 'POST', headers, agent: false })
      .on('response', ({ statusCode }) => statuses.push(statusCode))
      .on('error', () => undefined),
  );
  for (const each of stalled) each.write(Buffer.alloc(LIMITS.requestBytes - 1));
  await until(() => statuses.includes(429));
  expect(await http('gcs', '/v1/queries/whoami', '{}')).toMatchObject({ status: 200 });
  for (const each of stalled) each.destroy();
  await until(
    async () => (await http('gcs', '/v1/queries/whoami', '{}'.padEnd(LIMITS.requestBytes))).status === 200,
  );
});

describe('gcs on NATS', () => {
  it('answers a raw request, and a misspelt one', async () => {
    const request = { token, input: { command: ['true'] } };
    expect(await overNats('berth.v1.commands.job.submit', request)).toMatchObject({ ok: true });
    expect(await overNats('berth.v1.commands.job.sumbit', request)).toMatchObject({
      error: { code: 'unknown-operation', message: expect.stringContaining('did you mean "job.submit"') },
    });
  });

  it('stores output once, and pages it back in order', async () => {
    const job = await cluster.client.submit({ command: ['true'] });
    const chunks = Array.from({ length: 9 }, (_, index) => ({
      ...{ attempt: 'a', index, task: 0, number: 1, stream: 'stdout' },
      data: randomBytes(LIMITS.logChunkBytes).toString('base64'),
    }));
    for (const sent of [chunks.slice(0, 5), chunks.slice(3)])
      await overNats('berth.internal.logs.append', {
        token: serviceToken,
        input: { chunks: sent.map((chunk) => ({ ...chunk, job })) },
      });
    const read = [];
    for await (const chunk of cluster.client.logs(job)) read.push(chunk);
    expect(read).toEqual(chunks);
  });
});

describe('a shipped folder', () => {
  let archive: Buffer;
  let digest: string;
  beforeEach(() => {
    archive = randomBytes(600_000);
    digest = createHash('sha256').update(archive).digest('hex');
  });

  async function storedParts() {
    const database = new pg.Client(cluster.databaseUrl());
    await database.connect();
    return (await database.query('SELECT FROM workdir_parts').finally(() => database.end())).rowCount;
  }

  const put = (body: Buffer, bearer = token) =>
    http('gcs', `/v1/workdirs/${digest}`, body, {
      method: 'PUT',
      headers: { authorization: `Bearer ${bearer}` },
    });
  const read = async (offset: number) =>
    (await overNats('berth.internal.workdir.read', { token: serviceToken, input: { digest, offset } }))
      .result;

  it('leaves nothing behind when it is refused', async () => {
    const reader = await cluster.client.createToken({ name: 'reader', role: 'reader', projects: ['a'] });
    const partsBefore = await storedParts();
    expect(await put(archive, 'wrong')).toMatchObject({ status: 401 });
    expect(await put(archive, reader.secret)).toMatchObject({ status: 403 });
    expect(await put(archive.subarray(1))).toMatchObject({ status: 400 });
    expect(await put(Buffer.alloc(LIMITS.workdirBytes + 1))).toMatchObject({ status: 413 });
    expect(await read(0)).toEqual({ data: '' });
    expect(await storedParts()).toBe(partsBefore);
  });

  it('is read back from any offset, however often it was sent', async () => {
    for (const answer of [...(await Promise.all([put(archive), put(archive)])), await put(archive)])
      expect(answer).toMatchObject({ ok: true });
    let rest = Buffer.alloc(0);
    while (7 + rest.length < archive.length)
      rest = Buffer.concat([rest, Buffer.from((await read(7 + rest.length)).data!, 'base64')]);
    expect(rest.equals(archive.subarray(7))).toBe(true);
    expect(await read(archive.length)).toEqual({ data: '', totalBytes: archive.length });
  });
});

it('closes the connection of a worker whose frame is over the limit', async () => {
  const socket = new WebSocket(urlOf('worker-gateway', WORKER_PATH)).on('error', () => undefined);
  await once(socket, 'open');
  socket.send(Buffer.alloc(LIMITS.workerFrameBytes + 1));
  await new Promise((resolve) => socket.on('close', resolve));
  await until(() => cluster.logs().includes('Max payload size exceeded'));
  expect(await metricsOf('worker-gateway')).toMatch(/^berth_gateway_probes_total 0$/m);
});

it('answers through the standby while the leader is frozen, and through that one once it is resumed', async () => {
  const [leader, standby] = await roles();
  const whoami = async (name: string) => (await http(name, '/v1/queries/whoami', '{}')).status === 200;
  await cluster.freeze(leader);
  await until(() => whoami(standby));
  await cluster.resume(leader);
  await until(() => whoami(leader));
  expect([await leads(leader), await leads(standby)]).toEqual([false, true]);
});
