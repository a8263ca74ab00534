import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { connect } from 'nats';
import { expect, it } from 'vitest';
import { STREAMS, SUBJECTS } from '#contracts';
import { until } from '#testing';
import { gate, on, Stage } from './stage.js';

const MIB = 2 ** 20;
const HOG = ['perl', '-e', `vec($x, ${64 * MIB}, 8) = 1; sleep 600`];
const stage = await Stage.shared({ workers: { plain: { args: ['--orphan-timeout', '5m'] } } });
const { cluster, client } = stage;

function write(path: string, text: string | number) {
  const file = cluster.at('cgroup', path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, `${text}\n`);
  renameSync(`${file}.new`, file);
}

/** Each of the two cgroups has a limit of 512 MiB. */
const leaveFree = (cgroup: string, freeMib: number) =>
  write(`${cgroup}/memory.current`, (512 - freeMib) * MIB);

async function join(name: string, cgroup: string) {
  write(`${name}/memory.max`, 512 * MIB);
  write(`${name}/memory.stat`, 'inactive_file 0\nfile_dirty 0\nfile_writeback 0');
  leaveFree(name, 400);
  mkdirSync(cluster.at('cgroup', cgroup), { recursive: true });
  await stage.addWorker(name, {
    memory: '512Mi',
    args: ['--cgroup-root', cluster.at('cgroup'), '--cgroup', cgroup],
  });
}

async function viewPublished(node: string, holding: number) {
  const nats = await connect(cluster.natsOptions);
  const { streams } = await nats.jetstreamManager();
  const latest = () => streams.getMessage(STREAMS.views, { last_by_subj: `${SUBJECTS.views}.${node}` });
  await until(async () => (await latest().catch(() => undefined))?.json().holding === holding);
  expect((await latest()).json()).toMatchObject({ node, freeBytes: 400 * MIB });
  await nats.close();
}

/** The worker loses too little memory for a new view to be published, so the scheduler finds out by a decline. */
async function declinedOn(node: string) {
  leaveFree(node, 395);
  const job = await stage.submit('echo $BERTH_ATTEMPT', { memory: '398Mi', selector: on(node) });
  const { data } = await cluster.event('attempt.ended', { job });
  expect([data.reason, data.verdict]).toEqual(['DECLINED', { outcome: 'REQUEUED' }]);
  return job;
}

it('runs a task that needs 300 MiB and asks for 64 MiB, after escalation', async () => {
  // It holds the memory until it is killed, so that a slow machine's samples cannot miss it.
  const script = `vec($x, ${300 * MIB}, 8) = 1; sleep($ENV{BERTH_MEMORY_BYTES} < ${300 * MIB} ? 600 : 1)`;
  const job = await client.submit({ command: ['perl', '-e', script], memory: '64Mi' });
  expect(await client.wait(job)).toMatchObject({ state: 'SUCCEEDED' });
  const ends = (await cluster.events('attempt.ended', { job })).map(({ data }) => data);
  expect(ends[0]).toMatchObject({ reason: 'OOM', verdict: { spends: 'escalation' } });
  expect(ends.at(-1)).toMatchObject({ exitCode: 0, resources: { memoryBytes: 512 * MIB } });
  for (const { peakMemoryBytes, resources } of ends.slice(0, -1))
    expect(peakMemoryBytes).toBeGreaterThan(resources.memoryBytes);
  expect(ends.at(-1)!.peakMemoryBytes).toBeLessThan(310 * MIB);
});

it('runs a task once, with all its output, across kill -9 of its worker', async () => {
  const [runs, go] = [cluster.at('runs'), cluster.at('go')];
  writeFileSync(runs, '');
  const line = `echo before; echo x >>${runs}; until [ -e ${go} ]; do sleep 0.05; done; echo after`;
  const job = await cluster.output('run', '--detach', '--', 'sh', '-c', line);
  await until(() => readFileSync(runs, 'utf8') !== '');
  // A slow restart must not count as the node's death.
  await cluster.kill('worker-gateway', { restart: false });
  await cluster.kill('plain', { restart: false });
  writeFileSync(go, '');
  await Promise.all([cluster.restart('plain'), cluster.restart('worker-gateway')]);
  await cluster.output('wait', job);
  expect([readFileSync(runs, 'utf8'), await cluster.output('logs', job)]).toEqual(['x\n', 'before\nafter']);
});

it('keeps a pause and a withheld size across a restart of gcs, shows them, and lifts them', async () => {
  await join('own', '/own');
  await stage.start('', gate('released'), { selector: on('own') });
  await join('shared', '/shared/worker');
  await Promise.all([viewPublished('own', 1), viewPublished('shared', 0)]);
  const [withheld, paused] = [await declinedOn('shared'), await declinedOn('own')];
  await cluster.event('node.resumed', { node: 'shared', withheldBytes: 398 * MIB });

  await cluster.restart('gcs');

  const nodes = await cluster.output('nodes');
  expect(nodes).toMatch(/own .*paused: load \(needed 398Mi, had 395Mi\)/);
  expect(nodes).toMatch(/shared .*398Mi and larger withheld/);
  expect(await stage.why(paused)).toContain(
    'own is paused: it had too little free memory (398Mi needed, 395Mi free)',
  );
  expect(await stage.why(withheld)).toContain('shared gets no reservation of 398Mi or more');
  expect(await stage.run('echo smaller', { memory: '300Mi', selector: on('shared') })).toEqual(['smaller']);

  stage.open('released');
  leaveFree('shared', 450);
  expect([await stage.linesOf(paused), await stage.linesOf(withheld)]).toEqual([['1'], ['1']]);
});

it('runs a task nearly as large as the limit on an idle worker only if the limit is its own', async () => {
  await Promise.all([join('alone', '/alone'), join('beside', '/beside/worker')]);
  await Promise.all([viewPublished('alone', 0), viewPublished('beside', 0)]);
  expect(await stage.run('echo $BERTH_NODE', { memory: '500Mi', selector: 'berth.dev/node!=plain' })).toEqual(
    ['alone'],
  );
  const vetoed = await stage.submit('true', { memory: '500Mi', selector: on('beside') });
  expect(await stage.why(vetoed)).toContain('reports too little free memory');
});

it('fails a task at its ceiling, and says its peak', async () => {
  const flags = ['--memory', '8Mi', '--max-memory', '32Mi'];
  const { code, stderr } = await cluster.berth('run', ...flags, ...HOG);
  expect(code).toBe(137);
  expect(stderr).toMatch(
    /killed for memory on plain: it reached a peak of [\d.]+Mi, and its reservation of 32Mi is the job's maximum/,
  );
});

it('raises a reservation no further than a worker under a shared limit can have free', async () => {
  write('small/memory.max', 40 * MIB);
  write('small/memory.current', 2 * MIB);
  mkdirSync(cluster.at('cgroup/small/worker'));
  await stage.addWorker('small', {
    memory: undefined,
    args: ['--cgroup-root', cluster.at('cgroup'), '--cgroup', '/small/worker'],
  });
  const job = await client.submit({ command: HOG, memory: '24Mi', selector: on('small') });
  expect((await client.wait(job)).failure?.message).toContain(
    'its reservation of 36Mi is the most that fits',
  );
});

it('ends a child that called setsid when its job is cancelled', async () => {
  const daemon = `(setsid sh -c 'trap "" TERM; echo $$ >daemon.pid; exec sleep 600' &)`;
  const job = await stage.start(daemon, 'exec sleep 600', { grace: '100ms' });
  await until(() => stage.read('daemon.pid'));
  await client.command('job.cancel', { job });
  await client.wait(job);
  expect(stage.runs('daemon.pid')).toBe(false);
});
