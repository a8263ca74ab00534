import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { gatewayMessage, gpuSlice, type GatewayMessage } from '#contracts';
import { until } from '#testing';
import { helloOf, ScriptedWorker } from './scripted-worker.js';
import { withUnknownFields } from './unknown-fields.js';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({
  replicas: { autoscaler: 0 },
  workers: 0,
  env: { BERTH_SILENCE_TIMEOUT: '20s' },
});
const { client } = cluster;
const readJson = (path: string) => JSON.parse(readFileSync(join(import.meta.dirname, path), 'utf8'));
const on = (node: string) => `berth.dev/node=${node}`;

function offerWithGpus(node: string) {
  const gpus = [0, 1].map((index) => ({ uuid: `GPU-${index}`, index, model: 'A100', memoryBytes: 2 ** 30 }));
  const resources = { cpuMillis: 4000, memoryBytes: 2 ** 30, custom: { licence: 4000 } };
  return { resources, slices: [gpuSlice(node, gpus)] };
}

/** A worker that answers no change by itself. */
async function dial() {
  const worker = await ScriptedWorker.dial(cluster);
  worker.answersChanges = false;
  const next = <T extends GatewayMessage['type']>(type: T) =>
    until(() => {
      const index = worker.received.findIndex((message) => message.type === type);
      return index >= 0 && (worker.received.splice(index, 1)[0] as Extract<GatewayMessage, { type: T }>);
    }, `a message of the type ${type}`);
  return { worker, next };
}

describe('a worker that offers a range of protocols', () => {
  it('is welcomed with the highest that the gateway speaks too', async () => {
    const { worker, next } = await dial();
    worker.send({ ...(await helloOf(cluster, 'ranging')), protocol: { oldest: 1, newest: 7 } });
    expect((await next('welcome')).protocol).toBe(2);
  });

  it.each([
    {
      protocol: 0,
      message:
        'speaks protocol 0 and the gateway protocols 1 to 2; the worker is too old, so upgrade Berth on its machine',
    },
    {
      protocol: { oldest: 3, newest: 5 },
      message:
        "speaks protocols 3 to 5 and the gateway protocols 1 to 2; the worker is too new, so upgrade the cluster's services first",
    },
  ])('is refused for $protocol, whatever else its hello holds', async ({ protocol, message }) => {
    const { worker, next } = await dial();
    worker.send({ type: 'hello', node: 'stranger', protocol, offer: 'of another shape' });
    expect(await next('refused')).toEqual({
      type: 'refused',
      code: 'unsupported-protocol',
      message: `worker stranger ${message}`,
      retryable: false,
    });
    await until(() => worker.socket.readyState === worker.socket.CLOSED);
    expect(await cluster.events('node.registered', { node: 'stranger' })).toEqual([]);
  });
});

it("ignores a worker's unknown fields and message types, and keeps them out of the ledger", async () => {
  const { worker, next } = await dial();
  const hello = await helloOf(cluster, 'newer', offerWithGpus('newer'));
  const send = (message: object) => {
    worker.send({ type: 'novelty' });
    worker.send(withUnknownFields(message));
  };
  send(hello);
  await next('welcome');
  const job = await client.submit({ command: ['true'], gpu: 1, selector: on('newer') });
  const [{ attempt }] = (await next('change')).put;
  send({ type: 'view', version: 1, holding: 1 });
  send({ type: 'log', attempt, index: 0, stream: 'stdout', data: btoa('hi') });
  await next('logged');
  send({ type: 'reports', reports: [{ kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 }] });

  expect((await client.wait(job)).state).toBe('SUCCEEDED');
  expect((await cluster.event('node.registered', { node: 'newer' })).data.offer).toEqual(hello.offer);
  expect(JSON.stringify(await cluster.events())).not.toContain('novelty');
  expect(worker.received.filter(({ type }) => type === 'error')).toEqual([]);
});

it('sends a worker of protocol 1 only what the strict schema of that release accepts', async () => {
  const frames: GatewayMessage[] = [];
  const dialAndRecord = async () => {
    const dialed = await dial();
    dialed.worker.socket.on('message', (frame) => frames.push(JSON.parse(String(frame))));
    return dialed;
  };
  const offer = { ...offerWithGpus('older'), allowsAccounts: true };
  const hello = { ...(await helloOf(cluster, 'older', offer)), protocol: 1 };
  const first = await dialAndRecord();
  first.worker.send({ type: 'goodbye' });
  await first.next('error');
  first.worker.send({ ...hello, active: ['stale'] });
  await first.next('purge');
  first.worker.send(hello);
  await first.next('welcome');

  // A job with all that can reach a worker.
  const { secret } = await client.createToken({ name: 'bound', role: 'administrator', account: 'bound' });
  const job = await cluster.clientOf(secret).submit({
    command: ['true'],
    env: { A: 'b' },
    toolchain: { PATH: '/bin' },
    collect: ['out'],
    workdir: await client.uploadWorkdir(new Uint8Array(gzipSync(Buffer.alloc(1024)))),
    cwd: 'sub',
    secrets: ['KEY'],
    timeout: '1h',
    gang: 2,
    gpu: 0.5,
    resources: { licence: 1 },
    selector: on('older'),
  });
  const members = (await first.next('change')).put.map(({ attempt }) => attempt);
  first.worker.send({
    type: 'reports',
    reports: members.map((attempt) => ({ kind: 'admitted', attempt, port: 1 })),
  });
  expect((await first.next('change')).put[0]).toMatchObject({ phase: 'run', leader: {}, devices: [{}] });

  const { worker, next } = await dialAndRecord();
  worker.send({ ...hello, generation: 2 });
  expect((await next('welcome')).attempts).toHaveLength(2);
  worker.send({ type: 'fetch', attempt: members[0], offset: 0 });
  worker.send({ type: 'log', attempt: members[0], index: 0, stream: 'stdout', data: btoa('hi') });
  await Promise.all([next('fetched'), next('logged')]);
  const notice = btoa('[berth: 77 bytes of output omitted]\n');
  worker.send({ type: 'log', attempt: members[0], index: 1, stream: 'stderr', data: notice });
  await next('logged');
  worker.send({ type: 'reports', reports: [{ kind: 'started', attempt: members[0], startedAtMs: 1 }] });
  await cluster.event('attempt.started', { job });
  const { tasks } = await client.query('top', { jobs: [job] });
  expect(tasks.map(({ unknown }) => unknown)).toEqual(['old-worker', 'old-worker']);
  const tooOld = { code: 1, stderr: expect.stringContaining('Berth on older is too old') };
  expect(await cluster.berth('signal', job, 'USR1')).toMatchObject(tooOld);
  expect(await cluster.berth('update', job, '--timeout', '2h')).toMatchObject(tooOld);
  await next('change');
  await client.command('job.cancel', { job });
  expect((await next('change')).put[0].phase).toBe('stop');
  worker.send({
    type: 'reports',
    reports: members.map((attempt) => ({ kind: 'ended', attempt, reason: 'STOPPED', startedAtMs: 1 })),
  });
  expect((await client.wait(job)).delivery).toEqual({ lostOutputBytes: 77, lostResultTasks: 2 });
  const piped = await client.wait(
    await client.submit({ command: ['cat'], stdin: true, selector: on('older') }),
  );
  expect(piped.failure?.message).toMatch(/too old to give it standard input/);
  const swept = await client.submit({ command: ['rm', '{}'], each: ['a'], selector: on('older') });
  expect((await client.wait(swept)).failure?.message).toMatch(/too old to give it a sweep's values/);
  await until(() => worker.probes > 0);
  await next('heard');

  const refused = await dialAndRecord();
  refused.worker.send({ ...hello, token: 'wrong' });
  await refused.next('refused');

  const released = z.fromJSONSchema(readJson('fixtures/worker-protocol-1.json'));
  for (const frame of frames) {
    expect(released.safeParse(frame).error, JSON.stringify(frame)).toBeUndefined();
    expect(released.safeParse({ ...frame, novelty: 1 }).success).toBe(false);
  }
  expect(new Set(frames.map(({ type }) => type))).toEqual(
    new Set(
      gatewayMessage.options
        .map(({ shape }) => shape.type.value)
        .filter((type) => type !== 'tunnel' && type !== 'measure'),
    ),
  );
});

it('runs one project at a time on a worker of protocol 1, and says so', async () => {
  const { worker, next } = await dial();
  worker.send({ ...(await helloOf(cluster, 'lone')), protocol: 1 });
  await next('welcome');
  const selector = on('lone');
  await client.command('group.create', { name: 'held', project: 'first', bundles: [{ cpu: 1, selector }] });
  await until(async () => (await client.query('node.get', { node: 'lone' })).bundles === 1);
  const job = await client.submit({ command: ['true'], project: 'second', selector });

  const why = await cluster.output('why', job);
  expect(why).toContain('in use by another project');
  expect(why).toContain('lone cannot keep projects apart; its operator can upgrade Berth there');
  expect(await cluster.output('nodes')).toMatch(/\nlone .* not apart, one at a time/);
  expect(await cluster.output('nodes', 'lone')).toMatch(/Images +cannot run them: its worker is too old/);
  expect(await cluster.json('nodes', 'lone')).toMatchObject({
    isolation: 'exclusive',
    allowsAccounts: false,
  });

  await client.command('group.remove', { group: 'held' });
  await until(async () => (await cluster.events('attempt.placed', { job })).length > 0);
  await cluster.output('cancel', job);
});

it("shows each worker's version, also after a restart of gcs", async () => {
  const { version } = readJson('../package.json');
  await cluster.addWorker('real');
  await ScriptedWorker.join(cluster, 'unversioned');
  await cluster.restart('gcs');
  const nodes: { name: string; version?: string }[] = JSON.parse(await cluster.output('nodes', '--json'));
  expect(nodes.find(({ name }) => name === 'real')).toMatchObject({ version });
  expect(nodes.find(({ name }) => name === 'unversioned')).not.toHaveProperty('version');
  const rows = (await cluster.output('nodes')).split('\n').map((line) => line.split(/ +/));
  expect(rows[0]).toContain('VERSION');
  expect(rows.find(([name]) => name === 'real')).toContain(version);
  expect(rows.find(([name]) => name === 'unversioned')).toContain('unknown');
});
