import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { connect } from 'nats';
import { create } from 'tar';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { LIMITS, pathOf, STREAMS, subjectOf, SUBJECTS, type Reply } from '#contracts';
import { TcpProxy, until } from '#testing';
import { ScriptedWorker } from './scripted-worker.js';
import { sharedCluster } from './use-cluster.js';

const RATE = 100;
const BACKLOG_BYTES = 2 * 2 ** 20;
const cluster = await sharedCluster({
  replicas: { autoscaler: 0 },
  env: {
    BERTH_REQUESTS_PER_SECOND: String(RATE),
    BERTH_BACKLOG_LIMIT: '2Mi',
    BERTH_OUTPUT_LIMIT: '4Mi',
    BERTH_SNAPSHOT_EVERY: '1000',
    BERTH_ADMIT_WITHIN: '2m',
    BERTH_ACK_TIMEOUT: '2m',
  },
});
const { client } = cluster;
const { httpUrl, token, serviceToken, ports } = cluster.record;
const nats = await connect(cluster.natsOptions);
afterAll(() => nats.close());

const ask = async (name, secret: string, input: unknown) =>
  (
    await nats.request(subjectOf(name), JSON.stringify({ token: secret, input }), { timeout: 100_000 })
  ).json<Reply>();
const codeOf = (reply: Reply) => (reply.ok ? 'ok' : reply.error.code);
const atOnce = <T>(count: number, send: () => Promise<T>) => Promise.all(Array.from({ length: count }, send));
const submitter = async (name: string) =>
  (await client.createToken({ name, role: 'submitter', projects: [name] })).secret;
const run = async (job) => client.wait(await client.submit(job));

async function outputOf(job: string) {
  let output = '';
  for await (const { data } of client.logs(job)) output += Buffer.from(data);
  return output;
}

describe('overload', () => {
  it('answers a flood with "busy", keeps only what the backlog allows, and lets other work run', async () => {
    const secret = await submitter('flood');
    const work = run({ command: ['true'], array: 20 });
    const job = { command: ['echo', 'x'.repeat(30_000)], cpu: 64 };

    const replies = [];
    for (let wave = 0; wave < 4; wave++)
      replies.push(...(await atOnce(RATE, () => ask('job.submit', secret, job))));

    expect(new Set(replies.map(codeOf))).toEqual(new Set(['ok', 'busy']));
    expect(replies.find(({ ok }) => !ok).error).toMatchObject({ retryable: true, message: /retry/ });
    const taken = replies.filter(({ ok }) => ok);
    expect(taken.length * 30_000).toBeLessThan(BACKLOG_BYTES);
    expect(taken.length * 32_000).toBeGreaterThan(BACKLOG_BYTES - 32_000);
    expect((await work).state).toBe('SUCCEEDED');
    for (const { result } of taken) await client.command('job.cancel', { job: result.job });
    expect(
      (await cluster.clientOf(secret).wait(await cluster.clientOf(secret).submit({ shell: ':' }))).state,
    ).toBe('SUCCEEDED');
  });

  it('keeps the ends of far too much output, and serves others while its readers do not read', async () => {
    const loud = await client.submit({
      shell: 'dd if=/dev/zero bs=1048576 count=64 2>/dev/null; echo end',
    });
    expect((await run({ command: ['true'] })).state).toBe('SUCCEEDED');
    expect((await client.wait(loud)).state).toBe('SUCCEEDED');

    const headers = { authorization: `Bearer ${token}` };
    await atOnce(
      12,
      () =>
        new Promise((resolve) => {
          const reader = request(
            httpUrl + pathOf('job.logs'),
            { method: 'POST', headers, agent: false },
            resolve,
          );
          reader.on('error', () => undefined).end(JSON.stringify({ job: loud }));
          onTestFinished(() => void reader.destroy());
        }),
    );

    const output = await outputOf(loud);
    expect(output.length).toBeLessThanOrEqual(4 * 2 ** 20);
    expect(output.slice(-4)).toBe('end\n');
    expect(await outputOf((await run({ command: ['echo', 'heard'] })).id)).toBe('heard\n');
  });

  it('goes on publishing and running while a subscriber is stalled', async () => {
    const proxy = await TcpProxy.open(ports.nats);
    const stalled = await connect({
      ...cluster.natsOptions,
      servers: `127.0.0.1:${proxy.port}`,
      reconnect: false,
    });
    onTestFinished(() => proxy.close());
    stalled.subscribe(`${SUBJECTS.events}.>`);
    await stalled.flush();
    proxy.stall();

    // More than the kernel's buffers take.
    for (let sent = 0; sent < 20; sent++) {
      const job = await client.submit({ command: Array(5).fill('x'.repeat(100_000)), cpu: 64 });
      await client.command('job.cancel', { job });
    }

    expect((await run({ command: ['true'] })).state).toBe('SUCCEEDED');
    const position = await cluster.metric('gcs', 'berth_ledger_position');
    await until(async () => (await cluster.metric('gcs', 'berth_relay_position'))! >= position!);
  });
});

describe('a limit', () => {
  it('of rate lets a token have all of it and no more, and holds back no other', async () => {
    const [modest, greedy] = [await submitter('modest'), await submitter('greedy')];
    const [within, beyond] = await Promise.all([
      atOnce(RATE, () => ask('whoami', modest, {})),
      atOnce(10 * RATE, () => ask('whoami', greedy, {})),
    ]);
    expect(new Set(within.map(codeOf))).toEqual(new Set(['ok']));
    expect(new Set(beyond.map(codeOf))).toEqual(new Set(['ok', 'busy']));
  });

  it('of nesting refuses one level more, and a hundred thousand', async () => {
    const secret = await submitter('nested');
    const refusal = async (levels: number) => {
      // The request and its input are two levels.
      const deep = '['.repeat(levels - 2) + ']'.repeat(levels - 2);
      const body = `{"token":"${secret}","input":{"deep":${deep}}}`;
      return (await nats.request(subjectOf('whoami'), body, { timeout: 60_000 })).json().error.message;
    };
    expect(await refusal(LIMITS.nesting)).toMatch(/unknown field "deep"/);
    for (const levels of [LIMITS.nesting + 1, 100_000]) expect(await refusal(levels)).toMatch(/nests deeper/);
  });

  it('of array size starts the largest, and refuses one task more', async () => {
    const array = (size: number) =>
      client.submit({ shell: 'echo $BERTH_TASK_INDEX; sleep 600', array: size });
    await expect(array(LIMITS.arraySize + 1)).rejects.toThrow(/^array: .*1000000/);
    const job = await array(LIMITS.arraySize);
    await until(() => outputOf(job));
    await client.command('job.cancel', { job });
    expect((await client.wait(job)).tasks).toMatchObject({ cancelled: LIMITS.arraySize });
  });

  it('of upload size ships and runs the largest folder, and refuses one byte more', async () => {
    writeFileSync(cluster.at('data'), '');
    const dataBytes = LIMITS.workdirBytes - 2 ** 17;
    truncateSync(cluster.at('data'), dataBytes);
    await create({ file: cluster.at('data.tgz'), cwd: cluster.dir, gzip: { level: 0 } }, ['data']);
    const packed = readFileSync(cluster.at('data.tgz'));
    // Zeros may follow a gzip stream.
    const archive = Buffer.concat([packed], LIMITS.workdirBytes);

    const job = await run({ shell: 'wc -c <data', workdir: await client.uploadWorkdir(archive) });
    expect(Number(await outputOf(job.id))).toBe(dataBytes);

    const headers = { authorization: `Bearer ${token}`, 'content-length': LIMITS.workdirBytes + 1 };
    const status = await new Promise((resolve) => {
      const upload = request(`${httpUrl}/v1/workdirs/${'0'.repeat(64)}`, {
        method: 'PUT',
        headers,
        agent: false,
      });
      upload.on('response', ({ statusCode }) => resolve(statusCode)).on('error', () => undefined);
      upload.flushHeaders();
      onTestFinished(() => void upload.destroy());
    });
    expect(status).toBe(413);
  }, 300_000);

  it('of gang size and of spec size lets the largest through stream, snapshot and dispatch', async () => {
    // Random quotes and backslashes double in size at each level of JSON, and compress least.
    const noise = (pairs: number) => [...randomBytes(pairs)].map((byte) => '"\\'[byte % 2]).join('');
    const command = [
      'sh',
      '-c',
      'printf %s "$@" | sha256sum',
      'sh',
      ...Array.from({ length: 4 }, () => noise(65_000)),
    ];
    const padded = (bytes: number) => ({
      command: [...command, 'x'.repeat(bytes)],
      array: 3,
      selector: 'berth.dev/node=local-1',
    });
    await client.command('node.drain', { node: 'local-1' });
    const trial = await client.submit(padded(0));
    const roomBytes =
      LIMITS.specBytes - JSON.stringify((await client.query('job.get', { job: trial })).spec).length;
    await client.command('job.cancel', { job: trial });

    await expect(client.submit(padded(roomBytes + 1))).rejects.toMatchObject({ code: 'too-large' });
    const largest = await client.submit(padded(roomBytes));
    const { streams } = await nats.jetstreamManager();
    await until(async () => {
      const last = await streams
        .getMessage(STREAMS.events, { last_by_subj: `${SUBJECTS.events}.job.submitted.default` })
        .catch(() => undefined);
      return last?.json().data?.job === largest;
    });

    // Its thousands of events bring on a snapshot, which holds the largest job.
    const resources = { cpuMillis: LIMITS.gangSize * 1000, memoryBytes: 2 ** 30 };
    const giant = await ScriptedWorker.join(cluster, 'giant', { resources, maxTasks: LIMITS.gangSize });
    await expect(run({ command: ['true'], gang: LIMITS.gangSize + 1 })).rejects.toThrow(/^gang: .*4096/);
    expect((await run({ command: ['true'], gang: LIMITS.gangSize })).tasks.succeeded).toBe(LIMITS.gangSize);
    giant.send({ type: 'goodbye' });
    await cluster.death('giant');
    await until(
      async () =>
        (await ask('ledger.snapshot', serviceToken, {})).result.snapshot?.position > LIMITS.gangSize,
    );
    await Promise.all(['scheduler', 'worker-gateway'].map((name) => cluster.restart(name)));
    await client.command('node.undrain', { node: 'local-1' });

    expect((await client.wait(largest)).state).toBe('SUCCEEDED');
    const digest = createHash('sha256').update(padded(roomBytes).command.slice(4).join('')).digest('hex');
    expect(await outputOf(largest)).toBe(`${digest}  -\n`.repeat(3));
  }, 300_000);
});
