import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { TcpProxy, until } from '#testing';
import { ScriptedWorker } from '../scripted-worker.js';
import { gate, on, Stage } from './stage.js';

const NODES = Array.from({ length: 10 }, (_, index) => `node-${index}`);
const DRAINS = 300;

const proxy = await TcpProxy.open();
afterAll(() => proxy.close());
const stage = await Stage.shared({
  workers: { a: {}, b: {} },
  worker: { args: ['--orphan-timeout', '5m'] },
  // No restart of a worker, however slow, is to count as its death.
  env: { BERTH_CLOSED_TIMEOUT: '5m', BERTH_SILENCE_TIMEOUT: '5m' },
  replicas: { scheduler: 2 },
  adjust: ({ env, ...program }) => ({
    ...program,
    env:
      program.name === 'scheduler-2'
        ? { ...env, BERTH_NATS_URL: proxy.inPlaceOf(env!.BERTH_NATS_URL!) }
        : env,
  }),
});
const { cluster, client } = stage;
const nodeA = () => client.query('node.get', { node: 'a' });
const SECOND_TIME = '[ $BERTH_ATTEMPT = 2 ] && echo $BERTH_NODE && exit';

describe('a drain', () => {
  it('signals a grace period before its deadline, kills at it, and moves the bundle and its job when there is room', async () => {
    const from = await stage.position();
    await client.command('node.drain', { node: 'b' });
    await client.command('group.create', { name: 'lodger', bundles: [{ cpu: 1 }] });
    const stubborn = `${SECOND_TIME}; trap 'echo TERM >signal' TERM; echo $$ >stubborn.pid; exec 2>&-`;
    const job = await stage.start(stubborn, gate('never'), { group: 'lodger' });

    const { code, stdout, stderr } = await cluster.berth('drain', 'a', '--deadline', '5s', '--grace', '4s');

    expect([code, stdout, stage.runs('stubborn.pid'), stage.read('signal')]).toEqual([
      0,
      'a is empty\n',
      false,
      'TERM\n',
    ]);
    expect(stderr).toContain(`a still holds 1 task (${job}) and 1 bundle (lodger); the deadline is`);
    const { position, data: drain } = await cluster.event('node.draining', { node: 'a' }, from);
    const stopping = await cluster.event('attempt.stopping', { job, killAtMs: drain.deadlineAtMs });
    expect(Date.parse(stopping.time)).toBeGreaterThanOrEqual(drain.deadlineAtMs! - 4000);
    const { data: ended } = await cluster.event('attempt.ended', { job });
    expect(ended).toMatchObject({ reason: 'DRAINED', signal: 'SIGKILL', causePosition: position });
    expect(ended.verdict).toEqual({ outcome: 'REQUEUED' });
    expect(await stage.why('lodger')).toMatch(/both nodes are draining/);
    expect(await client.query('job.get', { job })).toMatchObject({ state: 'PENDING' });

    await client.command('node.undrain', { node: 'b' });
    expect(await stage.linesOf(job)).toEqual(['b']);
  });

  it('holds across kill -9 of gcs and of the worker, and lets running work finish', async () => {
    const job = await stage.start('', `${gate('patched')}; echo $BERTH_ATTEMPT`, { selector: on('a') });
    const waiting = cluster.spawn(['drain', 'a', '--deadline', '1h']);
    const drain = await until(async () => (await nodeA()).drain);
    const kept = await stage.submit('true', { selector: on('a') });
    const from = await stage.position();

    await Promise.all([cluster.restart('gcs'), cluster.restart('a')]);
    await cluster.event('node.registered', { node: 'a' }, from);

    expect(await nodeA()).toMatchObject({ state: 'DRAINING', drain, attempts: 1 });
    expect(await cluster.output('nodes', '--draining')).toMatch(
      /\na +DRAINING .* maintenance +\S+ \(in 59m.*$/,
    );
    expect(waiting.child.exitCode).toBeNull();
    stage.open('patched');
    expect([await waiting.output(), await stage.linesOf(job)]).toEqual(['a is empty\n', ['1']]);
    expect(await stage.why(kept)).toContain('of 2 nodes, 1 is draining and 1 is not named');
  });

  it('that is lifted while a task is stopping gives it no second attempt before the first is gone', async () => {
    const job = await stage.start(`${SECOND_TIME}; trap '' TERM`, gate('saved'), { selector: on('a') });
    await expect(client.command('node.drain', { node: 'a', reason: 'idle' })).rejects.toThrow('a holds work');
    await expect(client.command('node.drain', { node: 'a', grace: '1h' })).rejects.toThrow(
      'grace: needs deadline',
    );
    await client.command('node.drain', { node: 'a', deadline: '1h', grace: '1h' });
    await cluster.event('attempt.stopping', { job });
    await client.command('node.undrain', { node: 'a' });

    await stage.run('true', { selector: on('a') });
    expect(await cluster.events('attempt.placed', { job })).toHaveLength(1);
    stage.open('saved');
    expect(await stage.linesOf(job)).toEqual(['a']);
  });
});

it('takes only what will finish before a window, which outlasts a restart, moves, and then drains', async () => {
  const lasting = await stage.start(SECOND_TIME, gate('never'), { selector: on('a') });
  const past = await cluster.berth('drain', 'a', '--at', '2020-01-01');
  expect(past.stderr).toContain('in the past');
  expect(await cluster.output('drain', 'a', '--at', '+2h')).toMatch(
    new RegExp(String.raw`^a will drain at \S+ \(in [^]*1 task \(${lasting}\) may not have ended`),
  );
  await cluster.restart('gcs');
  const long = await stage.submit('echo $BERTH_NODE', { selector: on('a'), timeout: '3h' });
  await stage.run('true', { selector: on('a'), timeout: '1h' });
  expect(await stage.why(long)).toMatch(/must wait[^]*maintenance/);

  await cluster.output('drain', 'a', '--at', '+500ms', '--deadline', '1s');
  expect((await cluster.event('attempt.ended', { job: lasting })).data.reason).toBe('DRAINED');
  expect(await nodeA()).toMatchObject({ state: 'DRAINING', attempts: 0 });
  expect(await cluster.events('attempt.placed', { job: long })).toEqual([]);
  await client.command('node.undrain', { node: 'a' });
  expect(await stage.linesOf(long)).toEqual(['a']);
});

describe('a worker that gets SIGTERM', () => {
  it('drains itself, lets its task finish, says goodbye, and takes work again when it is back', async () => {
    const job = await stage.start('', `${gate('done')}; echo $BERTH_ATTEMPT`, { selector: on('a') });
    const from = await stage.position();
    cluster.hold('a');
    await cluster.signal('a', 'SIGTERM');
    await cluster.event('node.draining', { node: 'a', reason: 'shutdown' }, from);
    const next = await stage.submit('echo $BERTH_NODE', { selector: on('a') });

    stage.open('done');
    await cluster.event('node.died', { node: 'a', reason: 'goodbye' }, from);
    expect(await stage.linesOf(job)).toEqual(['1']);
    expect(await cluster.events('attempt.placed', { job: next })).toEqual([]);

    expect((await client.query('node.list', { draining: true })).nodes).toEqual([]);

    await until(() => !cluster.pid('a'));
    await cluster.restart('a');
    expect(await stage.linesOf(next)).toEqual(['a']);
  });

  it("comes back still draining if the drain was an operator's", async () => {
    await client.command('node.drain', { node: 'a' });
    const from = await stage.position();
    await cluster.signal('a', 'SIGTERM');
    await cluster.event('node.registered', { node: 'a' }, from);
    expect(await nodeA()).toMatchObject({ state: 'DRAINING', drain: { reason: 'maintenance' } });
  });
});

it('places nothing on a draining node while 300 drains race two schedulers, one of them delayed', async () => {
  const after = await stage.position();
  const workers = await Promise.all(NODES.map((node) => ScriptedWorker.join(cluster, node)));
  proxy.delayMs = 30;
  onTestFinished(() => {
    proxy.delayMs = 0;
  });
  const job = await client.submit({
    command: ['true'],
    array: 1_000_000,
    selector: 'berth.dev/node notin (a,b)',
  });
  await cluster.event('attempt.ended', { job });

  const tooLate = async () =>
    (await cluster.metric('scheduler-2', 'berth_scheduler_refused_total{reason="node-draining"}')) ?? 0;
  const drainEach = (times: number) =>
    Promise.all(
      NODES.map(async (node) => {
        for (let round = 0; round < times; round++) {
          await client.command('node.drain', { node });
          await client.command('node.undrain', { node });
        }
      }),
    );
  await drainEach(DRAINS / NODES.length);
  // Beside the prompt scheduler, the delayed one may always be refused for tasks that are already placed.
  // Alone, it is sure to propose a node that is draining by then.
  onTestFinished(() => cluster.resume('scheduler'));
  await cluster.freeze('scheduler');
  const tooLateBefore = await tooLate();
  while ((await tooLate()) === tooLateBefore) await drainEach(3);
  await client.command('job.cancel', { job });
  for (const worker of workers) worker.send({ type: 'goodbye' });
  for (const node of NODES) await cluster.death(node);

  const draining = new Set();
  const seen = { drains: 0, placed: 0, misplaced: 0 };
  for await (const { type, data } of client.events({ after })) {
    if (type === 'node.draining') seen.drains += Number(Boolean(draining.add(data.node)));
    if (type === 'node.undrained') draining.delete(data.node);
    if (type === 'attempt.placed') seen[draining.has(data.node) ? 'misplaced' : 'placed']++;
  }
  expect(seen.misplaced).toBe(0);
  expect(seen.drains).toBeGreaterThanOrEqual(DRAINS);
  expect(seen.placed).toBeGreaterThan(100);
});
