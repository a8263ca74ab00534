import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'nats';
import pg from 'pg';
import { afterAll, beforeEach, describe, expect, it } from 'vitest';
import { WebSocket } from 'ws';
import { BerthClient } from '#client';
import { BYTES_PATH, encodePacket, LIMITS, WORKER_PATH } from '#contracts';
import { until } from '#testing';
import { asWorker } from './as-worker.js';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({
  workers: 0,
  replicas: { gcs: 2, scheduler: 0, autoscaler: 0 },
  env: { BERTH_OUTPUT_LIMIT: '1Mi', BERTH_INPUT_LIMIT: '1Mi', BERTH_RESULTS_LIMIT: '1Mi' },
});
const { token, serviceToken, ports } = cluster.record;
const nats = await connect(cluster.natsOptions);
const database = new pg.Client(cluster.databaseUrl());
await database.connect();
afterAll(() => Promise.all([nats.close(), database.end()]));

const { client } = cluster;
const { blobBytes } = LIMITS;
const submit = (fields = {}) => client.submit({ command: ['true'], ...fields });
const sha256 = (data: Uint8Array) => createHash('sha256').update(data).digest('hex');
const countOf = async (rows: string, ...values: unknown[]) =>
  (await database.query(`SELECT FROM ${rows}`, values)).rowCount;

/** Once those that are unused have been deleted. */
async function storedBlobs() {
  await until(async () => (await countOf('unused_blobs')) === 0);
  return countOf('blobs');
}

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

it('exports the state of the cluster from the leader alone, and projects only for a token', async () => {
  const [leader, standby] = await roles();
  const projectsOf = (name: string, secret = token) =>
    fetch(urlOf(name, '/metrics/projects'), { headers: { authorization: `Bearer ${secret}` } });
  await client.apply([{ kind: 'Project', name: 'metered', limit: { gpu: 2 } }]);
  const job = await submit({ project: 'metered', array: 3, cpu: 0.5 });

  const projects = await (await projectsOf(leader)).text();
  expect(projects.match(/^berth_project_limit.*metered.*/gm)).toEqual([
    'berth_project_limit{project="metered",parent="",resource="gpu"} 2',
  ]);
  expect(projects).toContain('berth_project_waiting{project="metered",parent="",resource="cpu"} 1.5');
  expect(await cluster.metric(leader, 'berth_queue_length')).toBeGreaterThanOrEqual(3);
  expect(await cluster.metric(leader, 'berth_gcs_commit_seconds_count')).toBeGreaterThan(0);
  expect(await (await projectsOf(standby)).text()).not.toMatch(/^berth_/m);
  expect(await metricsOf(standby)).not.toMatch(/^berth_(queue_|nodes\{|tasks|capacity)/m);
  for (const secret of ['', 'wrong']) expect((await projectsOf(leader, secret)).status).toBe(401);
  await client.command('job.cancel', { job });
});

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
    ['a packet that is cut short', `${BYTES_PATH}/output.read`, '{}', {}, 400, 'invalid'],
    ["a worker's bytes", `${BYTES_PATH}/output.append`, encodePacket({}), {}, 404, 'unknown-operation'],
    ['an unknown route', '/v1/internal/ledger.snapshot', '{}', {}, 404, 'unknown-route'],
    ['a malformed path', '/v1/queries/%zz', '{}', {}, 400, 'invalid'],
  ])('refuses %s', async (_, path, body, headers, status, code) => {
    expect(await post(path, body, headers)).toMatchObject({ status, ok: false, error: { code } });
  });

  it('serves bytes, also as JSON', async () => {
    const job = await submit();
    const data = randomBytes(100_000);
    await asWorker(cluster, nats, { job }).write([data]);
    const direct = new BerthClient({ url: urlOf((await roles())[role], ''), token });
    expect(data.equals((await direct.bytes('output.read', { job })).body)).toBe(true);
    const { chunks } = await direct.query('job.logs', { job });
    expect(chunks.map(({ index, offset }) => [index, offset])).toEqual([
      [0, 0],
      [1, LIMITS.logChunkBytes],
    ]);
    expect(Buffer.concat(chunks.map((chunk) => Buffer.from(chunk.data, 'base64'))).equals(data)).toBe(true);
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
});

describe('output', () => {
  async function stored(job: string, after = 0) {
    const chunks = [];
    for (
      let page;
      (page = await client.bytes('output.read', { job, after })).result.chunks.length > 0;
      after = page.result.next
    )
      chunks.push(...page.result.chunks);
    return chunks;
  }
  const blob = Buffer.alloc(blobBytes, 'x');

  it('is stored once, and paged forwards and backwards', async () => {
    const job = await submit();
    const pieces = [1, blobBytes, 5000, blobBytes, 0, blobBytes, 7, blobBytes].map((bytes) =>
      randomBytes(bytes),
    );
    const worker = asWorker(cluster, nats, { job });
    await worker.write(pieces.slice(0, 5));
    Object.assign(worker.written, { index: 3, stdout: blobBytes + 5001 });
    await worker.write(pieces.slice(3, 7));
    await worker.call('output.stage', { index: 7 }, pieces[7]);
    const staged = {
      attempt: worker.attempt,
      index: 7,
      stream: 'stderr',
      offset: 0,
      bytes: blobBytes,
      staged: true,
    };
    const stranger = { ...staged, attempt: 'unknown' };
    expect(await worker.call('output.append', { chunks: [staged, stranger] })).toMatchObject({
      deferred: ['unknown'],
    });

    const read = [];
    for await (const { data } of client.logs(job)) read.push(data);
    expect(Buffer.concat(read).equals(Buffer.concat(pieces))).toBe(true);
    const last = await client.bytes('output.read', { job, before: Number.MAX_SAFE_INTEGER });
    expect(last.result.chunks.map(({ index }) => index)).toEqual([2, 3, 4, 5, 6, 7]);
    const earlier = await client.bytes('output.read', { job, before: last.result.chunks[0].cursor });
    expect(earlier.result.chunks.map(({ index }) => index)).toEqual([0, 1]);
  });

  it('loses its middle past the limit, a stream at a time, and why says so', async () => {
    const [job, blobsBefore] = [await submit(), await storedBlobs()];
    const worker = asWorker(cluster, nats, { job });
    for (let count = 0; count < 10; count++) {
      await worker.write([blob]);
      await worker.write([Buffer.from('e')], 'stderr');
    }
    const chunks = await stored(job);
    const offsetsOf = (name: string) =>
      chunks.filter(({ stream }) => stream === name).map(({ offset }) => offset);
    expect(offsetsOf('stdout')).toEqual([0, 1, 8, 9].map((place) => place * blobBytes));
    expect(offsetsOf('stderr')).toHaveLength(10);
    expect(await storedBlobs()).toBe(blobsBefore + 4);
    expect((await client.query('why', { of: job })).details.join()).toMatch(/1\.5 ?Mi.*BERTH_OUTPUT_LIMIT/);
  });

  it('has a gap, and can be read past it, where a restore took away a staged chunk', async () => {
    const job = await submit();
    const worker = asWorker(cluster, nats, { job });
    await worker.write([blob]);
    // The database knows nothing of its staging.
    const lost = { index: 1, stream: 'stdout', offset: blobBytes, bytes: blobBytes, staged: true };
    await worker.call('output.append', { chunks: [{ attempt: worker.attempt, ...lost }] });
    Object.assign(worker.written, { index: 2, stdout: 2 * blobBytes });
    await worker.write([blob]);

    expect((await stored(job)).map(({ offset }) => offset)).toEqual([0, 2 * blobBytes]);
    expect(await countOf('staged_blobs WHERE job = $1', job)).toBe(0);
  });

  it('stays whole when a chunk is staged again after it was appended, and its job ends', async () => {
    const job = await submit();
    const worker = asWorker(cluster, nats, { job });
    await worker.write([blob]);
    await worker.call('output.stage', { index: 0 }, blob, blob);
    const { id } = (await database.query('SELECT id FROM staged_blobs WHERE job = $1', [job])).rows[0];
    await client.command('job.cancel', { job });

    await cluster.restart(await cluster.leader());

    await until(async () => (await countOf('blobs WHERE id = $1 AND part = 1', id)) === 0);
    expect(await stored(job)).toHaveLength(1);
  });

  it('is not cut before an attached reader has it, and its writer waits unless the job is cancelled', async () => {
    const job = await submit({ attached: true });
    const worker = asWorker(cluster, nats, { job, attached: true });
    while (await worker.write([blob])) expect(worker.written.stdout).toBeLessThan(2 * 2 ** 20);
    const held = await stored(job);
    expect(held.map(({ offset }) => offset)).toEqual([0, 1, 2, 3, 4].map((place) => place * blobBytes));

    await client.bytes('output.hold', { job, after: held[4].cursor });
    expect(await worker.write([blob])).toBe(true);
    expect((await stored(job)).map(({ index }) => index)).toEqual([0, 1, 4, 5]);

    while (await worker.write([blob])) expect(worker.written.stdout).toBeLessThan(4 * 2 ** 20);
    const cancelled = asWorker(cluster, nats, { job, attached: false });
    Object.assign(cancelled.written, worker.written);
    expect(await cancelled.write([blob])).toBe(true);
  });
});

describe('input', () => {
  const write = async (job: string, offset: number, body: Uint8Array, end = false) =>
    (await client.bytes('input.write', { job, offset, end }, { body })).result.offset;

  it('is stored once however it is repeated, is read again from the start, and goes with its job', async () => {
    const [job, blobsBefore] = [await submit({ stdin: true }), await storedBlobs()];
    const { call } = asWorker(cluster, nats, { job });
    const data = randomBytes(600_000);
    const waiting = call('input.read', { offset: 0, waitMs: 30_000 });
    expect(await write(job, 0, data.subarray(0, 10))).toBe(10);
    expect(await waiting).toEqual({ ended: false, body: data.subarray(0, 10) });
    await expect(write(job, 11, data)).rejects.toThrow('offset: the cluster has only 10 bytes');
    for (let times = 0; times < 2; times++)
      expect(await write(job, 5, data.subarray(5), true)).toBe(data.length);

    for (const offset of [300_000, 0]) {
      const { ended, body } = await call('input.read', { offset });
      expect([ended, body.equals(data.subarray(offset))]).toEqual([true, true]);
    }
    expect(await countOf('staged_blobs WHERE job = $1', job)).toBe(0);
    await client.command('job.cancel', { job });
    await expect(write(job, 0, data)).rejects.toMatchObject({ code: 'job-ended' });
    await until(async () => (await countOf('input_chunks WHERE job = $1', job)) === 0);
    expect(await storedBlobs()).toBe(blobsBefore);
  });

  it('runs only a little ahead of the task, and past the limit cannot be read again', async () => {
    const job = await submit({ stdin: true });
    const { call } = asWorker(cluster, nats, { job });
    const data = Buffer.alloc(LIMITS.packetBodyBytes);
    let offset = 0;
    while ((await write(job, offset, data)) > offset)
      expect((offset += data.length)).toBeLessThan(8 * 2 ** 20);

    await call('input.read', { offset: 3 * data.length });
    expect(await write(job, offset, data)).toBe(offset + data.length);
    await expect(call('input.read', { offset: 0 })).rejects.toMatchObject({ code: 'input-dropped' });
    await client.command('job.cancel', { job });
    await until(async () => (await countOf('input_chunks WHERE job = $1', job)) === 0);
  });
});

it("keeps a task's latest results and those that they started from, up to the limit", async () => {
  const job = await submit();
  const digests: string[] = [];
  const read = (digest: string) => client.bytes('results.read', { job, task: 0, digest, part: 1 });
  for (const number of [1, 2, 3]) {
    const { call } = asWorker(cluster, nats, { job, number, results: digests.at(-1) });
    const data = randomBytes(blobBytes + number);
    const file = { digest: sha256(data), totalBytes: data.length };
    await call('results.put', { part: 0 }, data.subarray(0, blobBytes));
    await expect(call('results.commit', file)).rejects.toThrow('does not have all parts');
    await expect(call('results.put', { part: 4 }, data.subarray(-1))).rejects.toMatchObject({
      code: 'too-large',
    });
    for (let times = 0; times < 2; times++) {
      await call('results.put', { part: 1 }, data.subarray(blobBytes));
      await call('results.commit', file);
    }
    expect(data.subarray(blobBytes).equals((await read(file.digest)).body)).toBe(true);
    digests.push(file.digest);
  }
  await expect(read(digests[0])).rejects.toMatchObject({ code: 'results-pruned' });
  expect((await read(digests[1])).body).toHaveLength(2);
});

it.each([
  ['holds another event', 1],
  ['is past its end', 1e9],
])(
  'takes nothing of an attempt that a restore has lost, whose place in the ledger %s',
  async (_, position) => {
    const job = await submit();
    const commit = async ({ call }: ReturnType<typeof asWorker>) => {
      const data = randomBytes(10);
      await call('results.put', { part: 0 }, data);
      await call('results.commit', { digest: sha256(data), totalBytes: data.length });
      return sha256(data);
    };
    const [known, lost] = [
      asWorker(cluster, nats, { job }),
      asWorker(cluster, nats, { job, number: 2, position }),
    ];
    const digest = await commit(known);
    await commit(lost);
    expect((await client.bytes('results.read', { job, task: 0, digest, part: 0 })).body).toHaveLength(10);

    const blobsBefore = await storedBlobs();
    await Promise.all([
      lost.write([Buffer.from('lost'), randomBytes(50_000)]),
      known.write([Buffer.from('known')]),
    ]);
    expect(await cluster.output('logs', job)).toBe('known');
    expect(await storedBlobs()).toBe(blobsBefore);
  },
);

describe('a shipped folder', () => {
  let archive: Buffer;
  let digest: string;
  beforeEach(() => {
    archive = randomBytes(600_000);
    digest = sha256(archive);
  });

  const put = (body: Buffer, bearer = token) =>
    http('gcs', `/v1/workdirs/${digest}`, body, {
      method: 'PUT',
      headers: { authorization: `Bearer ${bearer}` },
    });
  const read = (part: number) =>
    asWorker(cluster, nats, { job: 'j', workdir: digest }).call('file.read', { kind: 'workdir', part });

  it('leaves nothing behind when it is refused', async () => {
    const reader = await cluster.client.createToken({ name: 'reader', role: 'reader', projects: ['a'] });
    const blobsBefore = await storedBlobs();
    expect(await put(archive, 'wrong')).toMatchObject({ status: 401 });
    expect(await put(archive, reader.secret)).toMatchObject({ status: 403 });
    expect(await put(archive.subarray(1))).toMatchObject({ status: 400 });
    expect(await put(Buffer.alloc(LIMITS.workdirBytes + 1))).toMatchObject({ status: 413 });
    await expect(read(0)).rejects.toMatchObject({ code: 'unknown-file' });
    expect(await storedBlobs()).toBe(blobsBefore);
  });

  it('is read back whole, however often it was sent', async () => {
    const blobsBefore = await storedBlobs();
    const together = await Promise.all(Array.from({ length: 8 }, () => put(archive)));
    for (const answer of [...together, await put(archive)]) expect(answer).toMatchObject({ ok: true });
    expect(await storedBlobs()).toBe(blobsBefore + 3);
    const parts = await Promise.all([0, 1, 2, 3].map(read));
    expect(Buffer.concat(parts.map(({ body }) => body)).equals(archive)).toBe(true);
    expect(parts[3]).toEqual({ body: Buffer.alloc(0), digest, totalBytes: archive.length });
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
