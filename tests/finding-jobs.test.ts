import { spawn } from 'node:child_process';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { JobInput } from '#contracts';
import { BERTH, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, worker: { standInGpus: 2 } });
const { client } = cluster;

async function user(name: string, projects: string[]) {
  const { secret } = await client.createToken({ name, role: 'submitter', projects });
  const env = { BERTH_URL: client.url, BERTH_TOKEN: secret };
  return {
    client: cluster.clientOf(secret),
    env,
    berth: (...args: string[]) => cluster.spawn(args, { env }).done,
  };
}
const [ann, bob, eve] = [
  await user('ann', ['lab']),
  await user('bob', ['lab']),
  await user('eve', ['other']),
];

const held = (job: Partial<JobInput> = {}, by = client) =>
  by.submit({ command: ['true'], hold: true, ...job });
const ran = async (job: Partial<JobInput>) => (await client.wait(await held({ ...job, hold: false }))).id;
const stateOf = async (job: string) => (await client.query('job.get', { job })).state;
const numberOf = (id: string) => id.split('-')[0]!;
const listed = async (...args: string[]) => (await cluster.json('jobs', ...args)).map(({ id }) => id);

async function running(job: Partial<JobInput> = {}) {
  const id = await client.submit({ command: ['sleep', '600'], ...job });
  await cluster.event('attempt.started', { job: id });
  return id;
}

/** Runs `berth` as a user, on a pseudo-terminal of 100 by 30, which util-linux's `script` makes. */
function onTerminal(args: string, env: object) {
  const line = `stty cols 100 rows 30; trap : INT; before=$(stty -g); ${BERTH} ${args}
    echo "exit $? $([ $before = $(stty -g) ] && echo restored)"`;
  const child = spawn('script', ['-qc', line, '/dev/null'], {
    env: { ...process.env, ...env, SHELL: '/bin/sh', TERM: 'xterm' },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let screen = '';
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text));
  return {
    type: (keys: string) => child.stdin.write(keys),
    see: (pattern: RegExp) => until(() => pattern.test(screen), `${pattern} on the terminal`),
  };
}

describe('a reference', () => {
  it('is a name, a number or the start of an id, of a live or an ended job', async () => {
    for (const [name, id] of [
      ['ended one', await ran({ name: 'ended one', project: 'lab' })],
      ['live one', await held({ name: 'live one', project: 'lab' })],
    ])
      for (const reference of [name, numberOf(id), id.slice(0, -2)])
        expect(await ann.client.findJob(reference)).toBe(id);
    for (const reference of ['', 'ended', '%', 'j0'])
      await expect(client.findJob(reference)).rejects.toMatchObject({ code: 'unknown-job' });
  });

  it('takes a name or a number before a longer id, and an id before a name', async () => {
    const first = await eve.client.submit({ command: ['true'], hold: true });
    const short = numberOf(first).slice(0, -1);
    expect(await eve.client.findJob(short)).toBe(first);
    const named = await held({ name: short }, eve.client);
    expect(await eve.client.findJob(short)).toBe(named);
    await held({ name: first }, eve.client);
    expect((await eve.client.query('job.find', { reference: first })).jobs).toMatchObject([{ id: first }]);
    await held({ name: numberOf(first) }, eve.client);
    await expect(eve.client.findJob(numberOf(first))).rejects.toMatchObject({ code: 'ambiguous-job' });
  });

  it("does not reach another project's jobs", async () => {
    const [live, ended] = [await held({ name: 'secret' }), await ran({ name: 'secret' })];
    for (const reference of ['secret', live, ended, numberOf(live), ended.slice(0, -1)])
      expect(await ann.client.query('job.find', { reference })).toEqual({ jobs: [], more: false });
  });

  it('that fits several jobs lists ten of them, and does nothing', async () => {
    const [ended, live, other] = [await ran({ name: 'twin' }), await held({ name: 'twin' }), await held()];
    const { code, stderr } = await cluster.berth('cancel', other, 'twin');
    expect(code).toBe(1);
    expect(stderr).toMatch(
      RegExp(`2 jobs.*\n +${live} +twin +PENDING +admin .* ago\n +${ended} +twin +SUCCEEDED`),
    );
    expect([await stateOf(live), await stateOf(other)]).toEqual(['PENDING', 'PENDING']);
    expect((await cluster.berth('audit', 'history', 'twin')).stderr).toMatch(
      RegExp(`2 jobs.*${live}.*${ended}`, 's'),
    );
    await Promise.all(Array.from({ length: 12 }, () => held({ name: 'many' })));
    expect(await client.query('job.find', { reference: 'many' })).toMatchObject({
      jobs: { length: 10 },
      more: true,
    });
  });

  it('serves every command', async () => {
    const echo = await ran({ name: 'echo', command: ['echo', 'hello'], array: '5,9' });
    const [sleeper, other] = [await running({ name: 'sleeper' }), await ran({})];
    const [logs, waited, executed, history] = await Promise.all([
      cluster.output('logs', 'echo', '--task', '9'),
      cluster.json('wait', 'echo', `${other}\n${numberOf(echo)}`),
      cluster.output('exec', 'sleeper', '--', 'printenv', 'BERTH_JOB_ID'),
      cluster.json('audit', 'history', 'echo'),
    ]);
    expect([logs, executed]).toEqual(['hello', sleeper]);
    expect(waited.map(({ id }) => id)).toEqual([echo, other, echo]);
    expect(history.at(-1)).toMatchObject({ type: 'job.ended', data: { job: echo } });
    await client.cancel([sleeper], { force: true });
  });

  it('names parents, by the thousand', async () => {
    const names = Array.from({ length: 2000 }, (_, index) => `parent-${index}`);
    const objects = names.map((name) => ({ kind: 'Job', name, command: ['true'], hold: true }));
    const ids = (await client.command('apply', { objects })).objects.map(({ name }) => name);
    await client.cancel(ids.slice(0, 1000));
    const child = await held({ afterAny: names });
    expect((await client.query('job.get', { job: child })).spec.dependencies).toEqual({ afterAny: ids });
    await held({ name: 'parent-7' });
    await expect(held({ afterAny: names })).rejects.toThrow(/^afterAny: parent-7 could mean 2 jobs/);
    await client.cancel([...ids, child]);
  });
});

describe('berth jobs', () => {
  it('shows GPUs, nodes and why a job waits, and does without the scheduler', async () => {
    const project = 'gpus';
    const ended = await ran({ project, gpu: 0.5 });
    const holder = await running({ project, gpu: 2 });
    const [next, never] = [
      await held({ project, gpu: 1, hold: false }),
      await held({ project, gpu: 4, hold: false }),
    ];
    const after = await held({ project, after: holder, hold: false });
    const table = await cluster.output('jobs', '--project', project);
    for (const row of [
      `${after} +PENDING .*\\(dependencies\\)`,
      `${never} +PENDING +0/1 +4 .*\\(never fits\\)`,
      `${next} +PENDING +0/1 +1 .*\\(1 node lacks free GPUs\\)`,
      `${holder} +RUNNING +0/1 +2 +admin .*local-1`,
      `${ended} +SUCCEEDED +1/1 +0.5 .*local-1`,
    ])
      expect(table).toMatch(RegExp(row));
    await cluster.kill('scheduler', { restart: false });
    const { jobs } = await client.query('job.list', { project, explain: true });
    expect(jobs.map((job) => job.waitReason ?? job.waitsFor ?? '-').join()).toBe('dependencies,-,-,-,-');
    await cluster.restart('scheduler');
    await client.cancel([holder, next, never, after], { force: true });
  });

  it('filters live and ended jobs by owner and name', async () => {
    const [cy, dee] = [await user('cy', ['lists']), await user('dee', ['lists'])];
    const [ended, live, others] = [
      await held({ name: 'listed' }, cy.client),
      await held({ name: 'listed' }, cy.client),
      await held({ name: 'listed' }, dee.client),
    ];
    await client.cancel([ended]);
    const [mine, owned, named] = await Promise.all([
      cy.berth('jobs', '--mine', '--json'),
      listed('--owner', 'dee'),
      listed('--name', 'listed'),
    ]);
    expect(JSON.parse(mine.stdout)).toMatchObject([{ id: live }, { id: ended }]);
    expect([owned, named]).toEqual([[others], [others, live, ended]]);
    await client.cancel([live, others]);
  });

  it.each([280, 100_000])('searches and shows a command of %i characters whole', async (length) => {
    const needle = `Needle${length}`;
    const command = ['true', needle.padStart(length - 'true '.length, 'x')];
    const [ended, live] = [await ran({ command }), await held({ command })];
    const [found, wide, table] = await Promise.all([
      cluster.json('jobs', '--search', needle.toUpperCase()),
      cluster.output('jobs', '--search', needle, '--wide'),
      cluster.output('jobs', '--search', needle),
    ]);
    const commandLine = command.join(' ');
    expect(found).toMatchObject([
      { id: live, commandLine },
      { id: ended, commandLine },
    ]);
    expect(wide.split(commandLine)).toHaveLength(3);
    for (const row of table.split('\n').slice(1)) expect(row).toMatch(/^.{60,116}x\.\.\.$/);
  });

  it('watches on a terminal and in a pipe, through an outage', async () => {
    const job = await held({ name: 'watched' }, ann.client);
    const terminal = onTerminal('jobs --watch --name watched', ann.env);
    const piped = cluster.spawn(['jobs', '--watch', '--name', 'watched']);
    await Promise.all([terminal.see(/PENDING.*\(held\)/), until(() => piped.stdout.includes('PENDING'))]);
    await cluster.kill('gcs');
    await client.cancel([job]);
    await Promise.all([terminal.see(/CANCELLED/), until(() => piped.stdout.includes('CANCELLED'))]);
    terminal.type('\x03');
    await terminal.see(/exit 0 restored/);
    piped.child.kill();
    expect((await piped.done).stdout).toMatch(/^(\S+Z\nID .*\nj\d+.*\n\n){2}$/);
  });
});

describe('berth cancel', () => {
  it.each([
    [[], 'name a job to cancel'],
    [[''], "Expected a job's id or name"],
    [['--search', ''], '--search: is empty'],
    [['--owner', ''], '--owner: '],
    [['--state', 'failed'], '--state: only pending and running'],
    [['j1', '--mine'], 'not both'],
    [['--mine', '--task', '1'], '--task: needs exactly one job'],
    [['j1', '--task', ''], '--task: "" is not an index'],
  ])('refuses %j', async (args, message) => {
    expect(await cluster.berth('cancel', ...args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  });

  it("cancels nothing while any job is someone else's, until it is told to", async () => {
    const [own, other] = [
      await held({ name: 'shared' }, ann.client),
      await held({ name: 'shared' }, bob.client),
    ];
    for (const refused of await Promise.all([
      ann.berth('cancel', own, other),
      ann.berth('cancel', '--name', 'shared'),
    ]))
      expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`${other} belongs to bob`) });
    expect([await stateOf(own), await stateOf(other)]).toEqual(['PENDING', 'PENDING']);
    expect(await ann.berth('cancel', '--mine', '--name', 'shared')).toMatchObject({
      code: 0,
      stdout: `${own} was cancelled\n`,
    });
    const { stdout } = await ann.berth(
      'cancel',
      '--name=shared',
      '--yes',
      '--reason',
      'disk is full',
      '--json',
    );
    expect(JSON.parse(stdout)).toEqual([{ id: other, result: 'cancelled' }]);
    expect((await client.wait(other)).cancellation).toMatchObject({ by: 'ann', note: 'disk is full' });
    expect((await ann.berth('cancel', other)).stdout).toBe(`${other} had already been cancelled\n`);
  });

  it.each([
    ['\r', 1, 'PENDING'],
    ['y\r', 0, 'CANCELLED'],
  ])('asks on a terminal, and takes %j', async (keys, code, state) => {
    const job = await held({}, bob.client);
    const terminal = onTerminal(`cancel ${job}`, ann.env);
    await terminal.see(/belongs to bob. Cancel 1 job\? \[y\/N\]/);
    terminal.type(keys);
    await terminal.see(RegExp(`exit ${code} restored`));
    expect(await stateOf(job)).toBe(state);
  });

  it("removes a group that holds someone else's job only when told to", async () => {
    await ann.client.command('group.create', { name: 'pool', bundles: [{ cpu: 1 }] });
    const job = await held({ group: 'pool' }, bob.client);
    expect((await ann.berth('group', 'remove', 'pool')).stderr).toContain(
      `pool was not removed: ${job} belongs to bob`,
    );
    expect((await ann.berth('group', 'remove', 'pool', '--yes', '--reason', 'over')).code).toBe(0);
    expect((await client.wait(job)).cancellation).toMatchObject({ by: 'ann', note: 'over' });
    expect(await listed('--group', 'pool')).toEqual([job]);
  });

  it('cancels some tasks, and leaves the others', async () => {
    const job = await held({ name: 'sweep', array: 6 });
    expect(await cluster.output('cancel', 'sweep', '--task', '1,3-4')).toContain(
      `tasks 1,3-4 of ${job} were cancelled`,
    );
    const [again, wrong] = await Promise.all(
      ['3', '6'].map((task) => cluster.berth('cancel', job, '--task', task)),
    );
    expect(again.stdout).toBe(`task 3 of ${job} had already ended\n`);
    expect(wrong).toMatchObject({ code: 2, stderr: expect.stringContaining(`--task: ${job} has `) });
    await client.command('job.release', { job });
    expect((await client.wait(job)).tasks).toMatchObject({ succeeded: 3, cancelled: 3 });
  });

  it('sets no job of a long pipeline free on the way', async () => {
    const objects = Array.from({ length: 1500 }, (_, index) => ({
      ...{ kind: 'Job', name: `step-${index}`, project: 'chain', command: ['true'] },
      ...(index === 0 ? { hold: true } : { afterAny: `step-${index - 1}` }),
    }));
    await client.command('apply', { objects });
    expect(await cluster.output('cancel', '--project', 'chain')).toBe('cancelled 1500 jobs');
    const [parent, child] = [
      await held({ project: 'chain', name: 'p' }),
      await held({ project: 'chain', afterAny: 'p', hold: false }),
    ];
    await cluster.output('cancel', parent, child);
    expect(await cluster.events('job.unblocked', { project: 'chain' })).toEqual([]);
    expect(await stateOf(child)).toBe('CANCELLED');
  });
});
