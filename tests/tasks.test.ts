import { mkdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, workers: 2 });
const { client } = cluster;

const indexesIn = (tasks) => tasks.map(({ index }) => index);
const listed = async (...args) => indexesIn(await cluster.json('tasks', ...args));

async function all(job, filter) {
  const tasks = [];
  for await (const task of client.tasks(job, filter)) tasks.push(task);
  return tasks;
}

describe('an array in which tasks 3, 7 and 12 of 100 fail', async () => {
  const shell = 'case $BERTH_TASK_INDEX in 3|7) exit 3;; 12) kill -SEGV $$;; esac';
  const run = await cluster.berth(
    'run',
    '--name',
    'three',
    '--array',
    '100',
    '--cpu',
    '0.5',
    '--shell',
    shell,
  );
  const id = await client.findJob('three');
  const causes = /Tasks 3 and 7 exited with code 3.*\n {2}Task 12 was killed by SIGSEGV on local-\d\.\n/;

  it('is told so at the end of run and wait', async () => {
    const wait = await cluster.berth('wait', id);
    expect([run.code, wait.code]).toEqual([expect.toBeOneOf([3, 139]), 1]);
    for (const text of [run.stderr, wait.stdout]) expect(text).toMatch(causes);
  });

  it('has those three explained, and no success', async () => {
    const [summary, ...rest] = (await cluster.output('why', 'three')).split('\n');
    expect(summary).toBe(`${id} three (FAILED): The job failed (100 tasks: 3 failed, 97 succeeded).`);
    expect(`${rest.slice(0, 2).join('\n')}\n`).toMatch(causes);
    expect(rest.join('\n')).not.toMatch(/code 0|position|EXITED/);
    expect(rest.slice(-3).map((line) => line.split('#')[0].trim())).toEqual([
      `berth tasks ${id} --failed`,
      `berth logs ${id} --task 3`,
      `berth retry ${id}`,
    ]);
    expect(await cluster.output('why', id, '--positions')).toMatch(/Task 12, attempt 1 .* position \d+/);
  });

  it('has them in its map, and gives the attempts of one', async () => {
    const { cells } = await client.query('task.map', { job: id, first: 5 });
    expect([cells.length, cells.flatMap(({ first, states }) => (states.FAILED ? first : []))]).toEqual([
      95,
      [7, 12],
    ]);
    const { ended } = await client.query('job.attempts', { job: id, task: 12 });
    expect(ended).toMatchObject([{ task: 12, signal: 'SIGSEGV' }]);
  });

  it('lists them', async () => {
    const node = expect.stringMatching(/^local-/);
    expect(await cluster.json('tasks', 'three', '--failed')).toMatchObject([
      { index: 3, state: 'FAILED', exitCode: 3, node, attempts: 1 },
      { index: 7, state: 'FAILED', exitCode: 3, node },
      { index: 12, state: 'FAILED', exitCode: null, signal: 'SIGSEGV', node },
    ]);
    expect(await listed(id, '--task', '3,10-13,500', '--state', 'succeeded', '--after', '10')).toEqual([
      11, 13,
    ]);
    expect(await cluster.berth('tasks', id, '--limit', '4')).toMatchObject({
      stdout: expect.stringMatching(/^INDEX .*\n(.*\n){3}3 +FAILED +local-\d +1 .*exited with code 3\n$/),
      stderr: expect.stringContaining('--after 3'),
    });
  });

  it.each([1, 7, 1000])('is listed whole and by node in pages of %i', async (limit) => {
    const tasks = await all(id, { limit });
    expect(indexesIn(tasks)).toEqual([...Array(100).keys()]);
    for (const node of ['local-1', 'local-2', 'absent'])
      for (const states of [undefined, ['FAILED']])
        expect(await all(id, { node, states, limit })).toEqual(
          tasks.filter((task) => task.node === node && (!states || task.state === 'FAILED')),
        );
  });

  it.each([
    [['--task', '100-200'], /has none of these; it has tasks 0-99/],
    [['--task', '9-3'], /--task: 9-3 ends before it starts/],
    [['--state', 'faild'], /--state: .*FAILED/],
  ])('refuses %j', async (flags, message) => {
    expect(await cluster.berth('tasks', id, '--json', ...flags)).toMatchObject({
      stdout: '',
      stderr: expect.stringMatching(message),
    });
  });
});

it('gives each of a million tasks that never ran its own cause, live and after a restart', async () => {
  const job = await client.submit({ command: ['true'], array: 1_000_000, hold: true });
  await client.command('job.cancel', { job, tasks: '999990', note: 'one' });
  await client.command('job.cancel', { job, tasks: '500000-999991', note: 'many' });
  const causes = async () => (await all(job, { tasks: '999989-999992' })).map(({ cause }) => cause);
  const by = (note) => `was cancelled by admin, who said "${note}"`;
  expect(await causes()).toEqual([by('many'), by('one'), by('many'), 'is held']);
  expect(await all(job, { tasks: 0 })).toMatchObject([
    { state: 'PENDING', exitCode: null, node: null, attempts: 0 },
  ]);
  expect((await client.query('why', { of: job })).summary).toMatch(/It is held, so none of it starts\.$/);

  await client.command('job.cancel', { job, note: 'rest' });
  await cluster.restart('gcs');
  expect(await causes()).toEqual([by('many'), by('one'), by('many'), by('rest')]);
});

it('says who cancelled a job or removed its group, and not that a task had failed', async () => {
  const { secret } = await client.createToken({ name: 'alice', role: 'submitter', projects: ['default'] });
  const alice = cluster.clientOf(secret);
  const job = await client.submit({ shell: '[ $BERTH_TASK_INDEX = 1 ] && exec sleep 600', array: 2 });
  await until(async () => (await client.query('job.get', { job })).tasks.failed === 1);
  await alice.command('job.cancel', { job, note: 'I need the node' });
  expect((await cluster.berth('wait', job)).stdout).toContain(
    `${job} was cancelled by alice, who said "I need the node"\n  Earlier, task 0 exited with code 1`,
  );
  expect((await client.query('why', { of: job })).summary).toMatch(
    /^The job was cancelled at .* by alice, who said "I need the node" \(2 tasks: 1 failed, 1 cancelled\)\.$/,
  );

  await client.command('group.create', { name: 'lab', bundles: [{ cpu: 1 }] });
  const lodger = await client.submit({ command: ['sleep', '600'], group: 'lab', name: 'lab' });
  expect(await client.query('why', { of: 'lab' })).toMatchObject({ kind: 'group' });
  await alice.command('group.remove', { group: 'lab' });
  await client.wait(lodger);
  expect(await cluster.output('why', lodger)).toContain('because alice removed its group');
});

it('tells a run what it waits for, and the root of what cancelled it', async () => {
  const prepare = await client.submit({ shell: 'exit 5', name: 'prepare', hold: true });
  const train = await client.submit({ command: ['true'], name: 'train', after: prepare });
  const run = cluster.spawn(['run', '--after', train, 'true']);
  await until(() => run.stderr.includes(`It waits for train (${train}, waiting for other jobs) to succeed.`));
  await client.command('job.release', { job: prepare });
  expect(await run.done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(
      `was cancelled because its dependency train (${train}) was cancelled when prepare (${prepare}) failed`,
    ),
  });
});

it('tells both waits of a job that is partly blocked', async () => {
  const shell = '[ $BERTH_TASK_INDEX = 0 ] || exec sleep 600';
  const parent = await client.submit({ shell, array: 2, cpu: 0.1 });
  const job = await client.submit({ command: ['true'], array: 2, cpu: 1000, afterEach: parent });
  await until(async () => (await client.query('job.get', { job })).blocked === 1);
  expect((await client.query('why', { of: job })).summary).toContain(
    `1 task waits for ${parent} (running) to succeed, task by task. The rest can never fit`,
  );
  await client.command('job.cancel', { job: parent });
});

it("gives no name of a job in another's project", async () => {
  const { secret } = await client.createToken({ name: 'bob', role: 'reader', projects: ['ours'] });
  const parent = await client.submit({
    command: ['true'],
    name: 'secret-plan',
    project: 'theirs',
    hold: true,
  });
  const job = await client.submit({ command: ['true'], project: 'ours', after: parent });
  const bob = cluster.clientOf(secret);
  const answers = async () =>
    JSON.stringify([await bob.query('why', { of: job }), await bob.query('task.list', { job })]);
  const whileLive = await answers();
  await client.command('job.cancel', { job: parent });
  for (const text of [whileLive, await answers()]) {
    expect(text).toContain(parent);
    expect(text).not.toContain('secret-plan');
  }
});

it("exits with the first failure's code when --max-failures stops a run", async () => {
  const flags = ['--array', '50', '--max-running', '1', '--max-failures', '2'];
  expect(await cluster.berth('run', ...flags, '--shell', 'exit 9')).toMatchObject({
    code: 9,
    stderr: expect.stringMatching(
      /failed, and was stopped by --max-failures \(50 tasks: 2 failed, 48 cancelled\)/,
    ),
  });
});

it('shows a long command whole, and a timeout once', async () => {
  const word = 'x'.repeat(280);
  const job = await client.submit({ command: ['sh', '-c', 'sleep 600', word], timeout: '100ms' });
  await client.wait(job);
  const why = await cluster.output('why', job);
  expect(why).toContain(`Command: sh -c 'sleep 600' ${word}\n`);
  expect(why).toMatch(/The job failed: it ran past its timeout of 100ms on local-\d\.\n/);
});

it('knows a task by its own index, also when it is the only one', async () => {
  mkdirSync(cluster.at('work'));
  const shell = 'echo $BERTH_TASK_INDEX | tee made';
  const job = await cluster.output(
    'run',
    '--detach',
    '--array',
    '17-17',
    '--workdir',
    'work',
    '--shell',
    shell,
  );
  await client.wait(job);
  expect(await cluster.output('logs', '--task', '17', job)).toBe('17');
  await cluster.output('fetch', '--into', 'fetched', job);
  expect(readFileSync(cluster.at('fetched', '17', 'made'), 'utf8')).toBe('17\n');
  for (const command of ['logs', 'fetch'])
    expect((await cluster.berth(command, '--task', '0', job)).stderr).toContain('has no task 0; it has 17');
});

it("shows a sweep's parameters, also in a retry, which names the job that it retries", async () => {
  const grid = { lr: ['0.1', '0.3'], seed: ['1', '2'] };
  const job = await client.submit({ name: 'grid', shell: 'test {lr} = 0.1', grid });
  await client.wait(job);
  expect(await cluster.output('tasks', job, '--failed')).toMatch(
    /\n2 +lr=0\.3 seed=1 +FAILED .*\n3 +lr=0\.3 seed=2 /,
  );
  const retry = await cluster.output('retry', '--task', '3', job);
  await client.wait(retry);
  expect(await cluster.json('tasks', retry)).toMatchObject([
    { index: 3, parameters: { lr: '0.3', seed: '2' } },
  ]);
  const { summary, details } = await client.query('why', { of: retry });
  expect(summary).toMatch(/^The job failed: task 3 exited with code 1/);
  expect(details).toContain(`It is a retry of grid (${job}).`);
});
