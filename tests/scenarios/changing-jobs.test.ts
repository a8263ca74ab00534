import { describe, expect, it } from 'vitest';
import { until } from '#testing';
import { stateOf } from '../worker/mock-gateway.js';
import { gate, on, Stage } from './stage.js';

const stage = await Stage.shared({
  workers: { a: {}, b: {} },
  // No restart, however slow, is to count as a node's death.
  env: { BERTH_CLOSED_TIMEOUT: '5m', BERTH_SILENCE_TIMEOUT: '5m' },
});
const { cluster, client } = stage;

const linesIn = (file: string): string[] => stage.read(file).split('\n').slice(0, -1);
const hasLines = (file: string, count: number) =>
  until(() => linesIn(file).length >= count, `${file} to grow`);
const recording = (file: string): string => `for s in USR1 USR2 HUP; do trap "echo $s >>${file}" $s; done`;
const endOf = async (job: string) => (await cluster.event('attempt.ended', { job })).data;
/** Leaves with 3 when it is warned, and succeeds the second time. */
const CHECKPOINTS = `[ $BERTH_ATTEMPT = 2 ] && exit; trap 'exit 3' USR1`;

async function started(first: string, options = {}): Promise<string> {
  const job = await stage.start(first, gate('never'), { selector: on('a'), ...options });
  await cluster.event('attempt.started', { job });
  return job;
}

/** A signal follows all earlier changes on their way, so once it is handled the keeper has them. */
async function reachKeeper(job: string, file: string): Promise<void> {
  const count = linesIn(file).length;
  await client.command('job.signal', { job, signal: 'HUP' });
  await hasLines(file, count + 1);
}

describe('signals', () => {
  it('come once and in order, across restarts of gcs, the gateway and the worker', async () => {
    const job = await started(recording('once'), { name: 'listener' });
    expect(await cluster.output('signal', 'listener', 'usr1')).toContain('sending SIGUSR1 to 1 running task');
    await hasLines('once', 1);

    await cluster.kill('a', { restart: false });
    const sent = await cluster.output('signal', 'USR2', job, '--task', '0', '--json');
    expect(JSON.parse(sent)).toEqual({ job, signal: 'USR2', tasks: 1 });
    await Promise.all([cluster.restart('gcs'), cluster.restart('worker-gateway')]);
    await cluster.restart('a');
    await hasLines('once', 2);

    await reachKeeper(job, 'once');
    expect(linesIn('once')).toEqual(['USR1', 'USR2', 'HUP']);
  });

  it('stop a task, which a cancel still ends in good order', async () => {
    const job = await started(`trap 'echo saved >saved; exit' TERM; echo $$ >stopped.pid`, { grace: '1h' });
    expect(await cluster.output('signal', '-s', 'STOP', job)).toContain('CONT" continues it');
    await until(() => stateOf(stage.read('stopped.pid')) === 'T', 'the task to stop');
    await client.command('job.cancel', { job });
    expect([(await endOf(job)).reason, stage.read('saved')]).toEqual(['CANCELLED', 'saved\n']);
  });
});

describe('a new timeout', () => {
  it('is kept by the keeper alone, which warns of it', async () => {
    const job = await started(recording('alone'), { signal: 'USR1@1s' });
    const said = await cluster.output('update', job, '--timeout', '1h');
    expect(said).toContain('timeout changed from none to 1h. The running task has it too');
    const { data } = await cluster.event('attempt.started', { job });
    const timeout = Math.ceil((Date.now() - data.startedAtMs) / 1000) + 3;
    await client.command('job.update', { job, timeout: `${timeout}s` });
    await reachKeeper(job, 'alone');

    await cluster.kill('a', { restart: false });
    await until(() => linesIn('alone').includes('USR1'), 'the warning');
    await cluster.restart('a');
    expect(await endOf(job)).toMatchObject({
      reason: 'TIMEOUT',
      message: `ran past its timeout of ${timeout}s`,
    });
  });

  it('lets a task outlive the old one, raised or lifted, and ends it when lowered', async () => {
    const begin = (file: string) =>
      started(`${recording(file)}; trap 'echo TERM >>${file}; exit' TERM`, { timeout: '3s' });
    const change = async (file: string, timeout: string | number): Promise<string> => {
      const job = await begin(file);
      await client.command('job.update', { job, timeout });
      return job;
    };
    const jobs = await Promise.all([change('raised', '1h'), change('lifted', 0)]);
    const unchanged = await begin('unchanged');
    await cluster.restart('a');
    await endOf(unchanged);
    expect([linesIn('raised'), linesIn('lifted')]).toEqual([[], []]);

    expect(await cluster.output('update', ...jobs, '--timeout', '1s')).toContain(
      'If it has run that long, it ends now',
    );
    for (const job of jobs)
      expect(await endOf(job)).toMatchObject({ reason: 'TIMEOUT', message: 'ran past its timeout of 1s' });
    expect([linesIn('raised'), linesIn('lifted')]).toEqual([['TERM'], ['TERM']]);
  });
});

describe('a task that leaves on its warning', () => {
  it('of a timeout has timed out', async () => {
    const job = await started(CHECKPOINTS, { signal: 'USR1@1h' });
    await client.command('job.update', { job, timeout: '1h1s' });
    const message = expect.stringMatching(/^ended on the warning of its timeout of 1h/);
    expect(await endOf(job)).toMatchObject({ reason: 'TIMEOUT', exitCode: 3, message });
  });

  it('of a drain runs again, with its whole gang', async () => {
    const gang = { signal: 'USR1@1h', gang: 2, strategy: 'STRICT_SPREAD' };
    const job = await stage.submit(`${CHECKPOINTS}; echo >>ranks; ${gate('never')}`, gang);
    await hasLines('ranks', 2);
    // Only a member that the ledger knows to have started is warned.
    for (const node of ['a', 'b']) await cluster.event('attempt.started', { job, node });
    await client.command('node.drain', { node: 'a', deadline: '30m' });
    await cluster.event('gang.settled', { job });
    const ends = await cluster.events('attempt.ended', { job, exitCode: 3 });
    expect(ends.map(({ data }) => data.node).sort()).toEqual(['a', 'b']);
    await client.command('node.undrain', { node: 'a' });
    expect(await client.wait(job)).toMatchObject({ state: 'SUCCEEDED' });
  });

  it('of a preemption runs again, though its worker could not reach the cluster', async () => {
    await stage.addWorker('spot', { args: ['--preemption-deadline', '10m'] });
    cluster.hold('spot');
    for (const node of ['a', 'b']) await client.command('node.drain', { node });
    const job = await started(`${CHECKPOINTS}; echo $$ >spot.pid`, {
      signal: 'USR1@1h',
      selector: undefined,
    });
    await cluster.freeze('worker-gateway');
    await cluster.signal('spot', 'SIGUSR2');
    await until(() => !stage.runs('spot.pid'), 'the task to leave').finally(() =>
      cluster.resume('worker-gateway'),
    );
    expect(await endOf(job)).toMatchObject({
      reason: 'DRAINED',
      exitCode: 3,
      verdict: { outcome: 'REQUEUED' },
    });
  });
});

describe('the command line', () => {
  it('holds a job, changes what it needs, and releases it', async () => {
    const job = await stage.submit('echo $BERTH_CPUS', { cpu: 64, array: 2, name: 'too-large' });
    expect(await cluster.output('hold', 'too-large')).toContain(`${job} is held. 2 tasks will not start`);
    const { code, stdout, stderr } = await cluster.berth(
      'update',
      'nobody',
      job,
      '--cpu',
      '2',
      '--priority',
      '-5',
    );
    expect([code, stderr]).toEqual([1, expect.stringContaining('nobody')]);
    expect(stdout).toBe(
      `${job}: priority changed from 0 to -5.\n${job}: resources changed from cpu=64 to cpu=2.\n`,
    );
    expect(await client.query('job.get', { job })).toMatchObject({ state: 'PENDING', held: true });
    const released = JSON.parse(await cluster.output('release', job, '--json'));
    expect([released[0].id, released[0].held]).toEqual([job, undefined]);
    expect(await stage.linesOf(job)).toEqual(['2', '2']);
  });
});
