import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { filesIn, MockGateway, until } from './mock-gateway.js';

const MIB = 2 ** 20;
const FLAGS = ['--orphan-timeout', '5m', '--keep-results', '2h'];
const gateway = new MockGateway();
const { bytes } = gateway;
const { at, gate, openGate } = filesIn(() => gateway.dir);
const sh = (line: string) => ['sh', '-c', line];
const sha256 = (data: Buffer) => createHash('sha256').update(data).digest('hex');
const isReleased = (attempt: string) => gateway.reports.get(attempt)?.kind === 'released';
const callsOf = (attempt: string) => bytes.calls.filter((call) => call.attempt === attempt);

let workdir: string;
beforeAll(async () => {
  mkdirSync(at('project'));
  writeFileSync(at('project/step'), '0');
  workdir = bytes.addFile(execFileSync('tar', ['-czC', at('project'), '.']));
  await gateway.start(FLAGS);
});
afterAll(() => gateway.close());

async function restart(signal: NodeJS.Signals = 'SIGKILL') {
  await gateway.signal(signal);
  await gateway.start(FLAGS);
}

function goDown() {
  gateway.down = true;
  onTestFinished(() => void (gateway.down = false));
  gateway.cut();
}

describe('output', () => {
  const data = randomBytes(10 * MIB);
  beforeAll(() => writeFileSync(at('data'), data));

  it('is whole after the worker is killed in the middle of it', async () => {
    // Far enough for the start of the spool to be deleted.
    bytes.deferredPast.set('large', 9 * MIB);
    gateway.put(sh(`cat ${at('data')}; ${gate('large')}; cat ${at('data')}`), { attempt: 'large' });
    await until(() => bytes.output('large', 'stdout').length >= 9 * MIB);
    await restart();
    bytes.deferredPast.clear();
    openGate('large');
    expect(await gateway.outcome('large')).toMatchObject({ exitCode: 0, outputBytes: 2 * data.length });
    expect(sha256(bytes.output('large', 'stdout'))).toBe(sha256(Buffer.concat([data, data])));
  });

  it('that is deferred frees the node, holds up no other, and outlasts a stop of the worker', async () => {
    bytes.deferredPast.set('held', 0);
    gateway.put(['head', '-c', `${MIB}`, at('data')], { attempt: 'held' });
    await until(() => isReleased('held'));
    expect(await gateway.run(['echo', 'other'])).toMatchObject({ stdout: 'other\n' });
    await restart('SIGINT');
    expect(gateway.messages.filter(({ type }) => type === 'goodbye')).toEqual([]);
    expect(gateway.hellos.at(-1)).toMatchObject({ active: [], finished: ['held'] });
    bytes.deferredPast.clear();
    expect(await gateway.outcome('held')).toMatchObject({ reason: 'EXITED', exitCode: 0 });
    expect(sha256(bytes.output('held', 'stdout'))).toBe(sha256(data.subarray(0, MIB)));
  });
});

describe('input', () => {
  it('arrives once and in order, though the worker is killed in the middle of it', async () => {
    const data = randomBytes(6 * MIB);
    bytes.inputs.set('sum', { data: data.subarray(0, 5 * MIB) });
    const line = `(dd bs=1000 count=1 iflag=fullblock status=none; echo up >&2; ${gate('sum')}; cat) | sha256sum`;
    gateway.put(sh(line), { attempt: 'sum', stdin: true });
    await until(() => gateway.output('sum', 'stderr'));
    await restart();
    bytes.inputs.set('sum', { data, ended: true });
    openGate('sum');
    expect((await gateway.outcome('sum')).stdout).toBe(`${sha256(data)}  -\n`);
  });

  it('reaches the task as it comes', async () => {
    gateway.put(['cat'], { attempt: 'live', stdin: true });
    for (const text of ['one\n', 'one\ntwo\n']) {
      bytes.inputs.set('live', { data: Buffer.from(text) });
      await until(() => gateway.output('live') === text);
    }
    bytes.inputs.get('live')!.ended = true;
    expect(await gateway.outcome('live')).toMatchObject({ exitCode: 0, stdout: 'one\ntwo\n' });
  });

  it('that is no longer kept fails the attempt, which never sees an end of it', async () => {
    bytes.inputs.set('late', { data: Buffer.alloc(0), dropped: true });
    expect(await gateway.run(['wc', '-c'], { attempt: 'late', stdin: true })).toMatchObject({
      reason: 'START_FAILED',
      message: 'cannot read its standard input: its start is no longer kept',
      stdout: '',
    });
  });

  it('is not asked for by a task that has none', async () => {
    expect(callsOf((await gateway.run(['cat'])).attempt)).toEqual([]);
  });
});

describe('results', () => {
  it('of a stopped attempt are what the next one starts from', async () => {
    const line = `trap 'printf 7 >step; exit' TERM; echo up; while :; do sleep 0.02; done`;
    const first = gateway.put(sh(line), { workdir });
    await until(() => gateway.output(first));
    gateway.update(first, { phase: 'stop', graceMs: 50_000 });
    const { reason, results } = await gateway.outcome(first);
    expect([reason, results?.stored]).toMatchObject(['STOPPED', { files: 1, bytes: 1 }]);
    const next = await gateway.run(['cat', 'step'], { workdir, results: results!.stored!.digest });
    expect(next.stdout).toBe('7');
  });

  it('are stored by the next worker, after a stop that does not wait for an outage', async () => {
    const attempt = gateway.put(sh(`echo up; ${gate('out')}; printf 123 >new; touch ${at('made')}`), {
      workdir,
    });
    await until(() => gateway.output(attempt));
    goDown();
    openGate('out');
    await until(() => existsSync(at('made')));
    expect(await gateway.signal('SIGINT')).toBe(0);
    gateway.down = false;
    await gateway.start(FLAGS);
    expect((await gateway.outcome(attempt)).results).toMatchObject({ stored: { files: 1, bytes: 3 } });
  });

  it('past the limit stay on the node for --keep-results', async () => {
    bytes.resultsLimit = 1000;
    onTestFinished(() => void (bytes.resultsLimit = MIB));
    // A job of its own, since the next attempt of a task takes over the folder that was kept.
    const options = { workdir, job: 'kept' };
    const { results } = await gateway.run(sh('head -c 5000 /dev/urandom >model'), options);
    expect(results?.kept?.forMs).toBe(2 * 3600_000);
    await gateway.run(['true']);
    expect(readFileSync(`${results!.kept!.path}/model`)).toHaveLength(5000);
  });
});

it('a task is given a free port if it asks', async () => {
  const { stdout } = await gateway.run(['printenv', 'BERTH_TASK_PORT'], { port: true });
  expect(Number(stdout)).toBeGreaterThan(1024);
});
