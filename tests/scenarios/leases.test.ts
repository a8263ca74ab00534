import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, afterEach, expect, it } from 'vitest';
import { TcpProxy, until } from '#testing';
import { gate, on, Stage } from './stage.js';

/** The way from the worker `far` to the gateway. */
const link = await TcpProxy.open();
const stage = await Stage.shared({
  workers: { far: {}, near: {} },
  env: { BERTH_CLOSED_TIMEOUT: '1s', BERTH_SILENCE_TIMEOUT: '3s', BERTH_LEASE: '4s' },
  adjust: (program) =>
    program.name === 'far'
      ? { ...program, args: program.args.map((arg) => (arg.startsWith('ws:') ? link.inPlaceOf(arg) : arg)) }
      : program,
});
const { cluster, client } = stage;
const isAlive = async (node) => (await client.query('node.get', { node })).state !== 'DEAD';

afterEach(async () => {
  link.heal();
  await until(() => isAlive('far'), 'far to be back');
});
afterAll(() => link.close());

/** Starts on `far` a task whose every attempt writes its number to one file, until the gate of that name opens. */
async function startWriter(file: string, job = {}) {
  await client.command('node.drain', { node: 'near' });
  const write = `until [ -e ${file}.done ]; do echo $BERTH_ATTEMPT >>${file}; sleep 0.02; done`;
  const id = await stage.start(`echo $$ >${file}.$BERTH_ATTEMPT`, `(${write}) & wait`, job);
  await cluster.event('attempt.started', { job: id });
  await client.command('node.undrain', { node: 'near' });
  return id;
}

/** The attempts that wrote, in turn. */
const writers = (file: string) =>
  stage
    .read(file)
    .match(/(\d)\n(?!\1)/g)
    ?.map(Number) ?? [];
const isPaused = (pidFile: string) =>
  /\) T /.test(readFileSync(`/proc/${Number.parseInt(stage.read(pidFile))}/stat`, 'utf8'));

async function expectOneWriterAtATime(file: string, job: string) {
  await until(() => writers(file).includes(2), 'the second attempt to write');
  expect(isPaused(`${file}.1`)).toBe(true);
  link.heal();
  if (!cluster.pid('far')) await cluster.restart('far');
  await until(() => !stage.runs(`${file}.1`), 'the first attempt to be killed');
  stage.open(`${file}.done`);
  expect((await client.wait(job)).state).toBe('SUCCEEDED');
  expect(writers(file)).toEqual([1, 2]);
}

it("has one writer at a time when a worker's link stalls", async () => {
  const job = await startWriter('stalled');
  link.stall();
  await expectOneWriterAtATime('stalled', job);
  expect(await stage.why(job)).toContain('was lost with its node: its lease had lapsed');
});

it('has one writer at a time when a worker is killed and left dead', async () => {
  const job = await startWriter('killed');
  await cluster.kill('far', { restart: false });
  await expectOneWriterAtATime('killed', job);
});

it('says that a lost task may still run, until its worker is back and has stopped it', async () => {
  const job = await startWriter('unheard', { lease: '10m' });
  link.cut();
  await cluster.event('attempt.lost', { job });
  expect(await stage.why(job)).toMatch(/out of contact.*\n.*may still run, though the node is dead/);
  expect(await cluster.output('jobs')).toContain('0/1, 1 lost');
  expect(await cluster.output('cancel', job)).toContain('1 task may still run on a dead node');
  const waiting = [cluster.spawn(['wait', job]), cluster.spawn(['drain', 'far'])];
  for (const command of waiting) await until(() => command.stderr.includes('may still run'), 'a word of it');
  expect(waiting.map(({ stdout }) => stdout)).toEqual(['', '']);

  link.heal();
  const said = await Promise.all(waiting.map(async ({ done }) => (await done).stdout));
  expect(said).toEqual([`${job} was cancelled by admin\n`, 'far is empty\n']);
  expect(stage.runs('unheard.1')).toBe(false);
});

it('pauses a task through a long outage of gcs, and lets it go on with its timeout unspent', async () => {
  const job = await startWriter('outage', { lease: '2s', timeout: '1h' });
  await cluster.freeze('gcs');
  await until(() => isPaused('outage.1'), 'the task to be paused');
  await cluster.resume('gcs');
  stage.open('outage.done');
  await client.wait(job);
  expect(await cluster.events('attempt.ended', { job })).toMatchObject([
    { data: { exitCode: 0, pausedMs: expect.any(Number) } },
  ]);
});

it('runs a task again at once if its job allows overlap, and never pauses it', async () => {
  const job = await startWriter('overlap', { allowOverlap: true });
  link.cut();
  await until(() => writers('overlap').length > 2, 'both attempts to write');
  expect(await cluster.events('attempt.lost', { job })).toEqual([]);
});

it('runs a lost task again at once when its node is retired', async () => {
  await cluster.addWorker('doomed', { labels: { pair: 'yes' } });
  const check = '[ $BERTH_ATTEMPT = 2 ] && { echo again; exit; }';
  const job = await stage.start(check, gate('retired'), { lease: '10m', selector: 'pair=yes' });
  await stage.addWorker('spare', { labels: { pair: 'yes' } });
  await cluster.kill('doomed', { restart: false });
  await cluster.event('attempt.lost', { job });
  stage.open('retired');
  await cluster.output('retire', 'doomed');
  expect(await stage.linesOf(job)).toEqual(['again']);
});

it("refuses a worker on a copy of a node's folder, and leaves the node's task alone", async () => {
  const job = await startWriter('cloned', { atMostOnce: true, lease: '10m' });
  const position = await stage.position();
  const copy = cluster.at('copy');
  cpSync(cluster.folder.at('workers', 'far'), copy, {
    recursive: true,
    filter: (path) => !/\.(sock|relay)$/.test(path),
  });
  const flags = ['--join', cluster.record.gatewayUrl, '--token-file', cluster.folder.at('tokens', 'far')];
  const user = process.getuid() === 0 ? ['--user', 'root'] : [];
  const { code, stderr } = await cluster.berth('worker', ...flags, ...user, '--name', 'far', '--dir', copy);
  expect([code, stderr]).toEqual([1, expect.stringContaining('is registered as far')]);
  stage.open('cloned.done');
  expect((await client.wait(job)).state).toBe('SUCCEEDED');
  expect((await cluster.events('node.registered')).filter((event) => event.position > position)).toEqual([]);
});

it("takes a rebooted local worker's word that its task is gone", async () => {
  const bootId = cluster.at('boot-id');
  const readBootIdHere = `import fs from 'node:fs'; import { syncBuiltinESMExports } from 'node:module';
    const read = fs.readFileSync;
    fs.readFileSync = (path, ...rest) => read(path.endsWith?.('/boot_id') ? '${bootId}' : path, ...rest);
    syncBuiltinESMExports();`;
  writeFileSync(bootId, 'first');
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(readBootIdHere)}` };
  await stage.addWorker('laptop', { env });
  const job = await stage.start('echo $PPID $$ >laptop', '[ $BERTH_ATTEMPT = 2 ] || exec sleep 600', {
    selector: on('laptop'),
    lease: '10m',
  });
  await cluster.event('attempt.started', { job });
  await cluster.kill('laptop', { restart: false });
  for (const pid of stage.read('laptop').split(' ')) process.kill(Number(pid), 'SIGKILL');
  await cluster.event('attempt.lost', { job });
  writeFileSync(bootId, 'second');
  await cluster.restart('laptop');
  expect((await client.wait(job)).state).toBe('SUCCEEDED');
});

it("can still stop a task after its worker was killed and the worker's journal deleted", async () => {
  const job = await startWriter('forgotten', { lease: '10m' });
  await cluster.kill('far', { restart: false });
  rmSync(cluster.folder.at('workers', 'far', 'state', 'journal.jsonl'));
  await cluster.restart('far');
  await cluster.output('cancel', job);
  await client.wait(job);
  expect(stage.runs('forgotten.1')).toBe(false);
  expect(writers('forgotten').length).toBeLessThanOrEqual(2);
});

it('kills by force a task that ignores SIGTERM and has stopped its keeper', async () => {
  const line = `trap '' TERM; echo $$ >deaf; kill -STOP $PPID; sleep 600`;
  const { stdout, stderr } = await cluster.berth('run', '-d', '--grace', '365d', '--shell', line);
  expect(stderr).toContain('its grace period is cut to 1h');
  const job = stdout.trim();
  await until(() => stage.read('deaf'), 'the task to start');
  expect(await cluster.output('cancel', job)).toBe(`${job} is stopping`);
  await cluster.output('cancel', '--force', job);
  expect((await client.wait(job)).state).toBe('CANCELLED');
  expect(stage.runs('deaf')).toBe(false);
});

it('reconnects a worker that holds more specs than one frame takes', async () => {
  const env = Object.fromEntries([1, 2, 3, 4].map((part) => [`PART_${part}`, 'x'.repeat(120_000)]));
  const spec = { cpu: '1m', env, selector: on('far'), lease: '10m' };
  const line = `exec tail -f /dev/null`;
  const jobs = await Promise.all(Array.from({ length: 12 }, () => stage.submit(line, spec)));
  for (const job of jobs) await cluster.event('attempt.started', { job });
  const position = await stage.position();
  await cluster.restart('worker-gateway');
  await cluster.event('node.registered', { node: 'far' }, position);
  for (const job of jobs) await client.command('job.cancel', { job });
  for (const job of jobs) await client.wait(job);
  const ended = (await cluster.events('attempt.ended')).filter((event) => event.position > position);
  expect(ended.map(({ data }) => data.reason)).toEqual(jobs.map(() => 'CANCELLED'));
});
