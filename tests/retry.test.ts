import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, workers: 1 });
const { client } = cluster;

const idsOf = ({ retries, downstream }) => [...retries.map(({ job }) => job), ...downstream];
const originalsOf = async (ids) => (await client.describeJobs(ids)).map(({ retryOf }) => retryOf.original);

async function cancelled(job = {}, as = client) {
  const id = await as.submit({ command: ['true'], hold: true, ...job });
  await as.command('job.cancel', { job: id });
  return id;
}

async function clientFor(name, projects) {
  return cluster.clientOf((await client.createToken({ name, role: 'submitter', projects })).secret);
}

it('completes a pipeline and its fetched results, across a restart of gcs', async () => {
  const [cwd, state] = [mkdtempSync(cluster.at('project')), mkdtempSync(cluster.at('state'))];
  const berth = (...args) => cluster.spawn(args, { cwd }).done;
  const shell = `echo partial > out; echo {n} >> ${state}/runs
    [ {n} != 11 ] || [ -e ${state}/mended ] || exit 3; echo {n} of $BERTH_TASK_COUNT > out`;
  writeFileSync(`${cwd}/data`, '');
  const run = await berth(
    'run',
    '-d',
    '--name',
    'grid',
    '--workdir',
    '.',
    '--grid',
    'n=10..12',
    '--shell',
    shell,
  );
  const sweep = run.stdout.trim();
  const each = await client.submit({ command: ['true'], array: 3, afterEach: sweep });
  const last = await client.submit({ command: ['true'], after: each });
  const alarm = await client.submit({ command: ['true'], afterFailed: last });
  await client.waitForAll([sweep, each, last, alarm]);
  const into = `${state}/results`;
  await berth('fetch', sweep, '--into', into);
  expect(readFileSync(`${into}/1/out`, 'utf8')).toBe('partial\n');
  writeFileSync(`${state}/mended`, '');
  await cluster.restart('gcs');

  const retry = await berth('retry', '--cpu', '0.5', sweep);
  const ids = retry.stdout.trim().split('\n');
  expect(await originalsOf(ids)).toEqual([sweep, each, last, alarm]);
  expect(retry.stderr).toContain(`${ids[0]} runs 1 task of ${sweep} (1) again`);
  expect(await berth('wait', ...ids)).toMatchObject({ code: 0 });
  expect(readFileSync(`${state}/runs`, 'utf8').trim().split('\n').sort()).toEqual(['10', '11', '11', '12']);

  writeFileSync(`${into}/1/out`, 'my notes\n');
  expect(await berth('fetch', ids[0], '--into', into)).toMatchObject({ code: 1 });
  writeFileSync(`${into}/1/out`, 'partial\n');
  expect(await berth('fetch', ids[0], '--into', into)).toMatchObject({ code: 0 });
  const results = [0, 1, 2].map((task) => readFileSync(`${into}/${task}/out`, 'utf8'));
  expect(results).toEqual(['10 of 3\n', '11 of 3\n', '12 of 3\n']);

  const stderr = expect.stringContaining(`its retry ${ids[0]} succeeded`);
  expect(await berth('retry', 'grid')).toMatchObject({ code: 1, stdout: '', stderr });
  await cluster.verify();
});

it('gives one of many callers the retry, and a repeated key its first reply', async () => {
  const job = await cancelled();
  const send = (key) => client.command('job.retry', { job }, { key });
  const keys = ['a', 'b', 'c', 'd', 'e', 'f'];
  const replies = await Promise.all(keys.map((key) => send(key).catch(({ code }) => code)));
  expect(replies.filter((reply) => reply === 'nothing-to-retry')).toHaveLength(5);
  const winner = replies.findIndex((reply) => reply.retries);
  expect(await send(keys[winner])).toEqual(replies[winner]);
});

it('finds an ended job by the parent that did not cancel it, and the tasks that a live one lost', async () => {
  const [first, second] = [await cancelled(), await cancelled()];
  const join = await client.submit({ command: ['true'], after: [first, second] });
  expect(await client.command('job.retry', { job: first })).toMatchObject({ downstream: [] });
  expect(await originalsOf(idsOf(await client.command('job.retry', { job: second })))).toEqual([
    second,
    join,
  ]);

  const parent = await client.submit({ command: ['true'], array: 3, hold: true });
  const follower = { command: ['true'], array: 3, afterEach: parent };
  const [live, ended] = [await client.submit(follower), await client.submit(follower)];
  await client.command('job.cancel', { job: ended, tasks: '1-2' });
  await client.command('job.cancel', { job: parent, tasks: '0-1' });
  const { downstream } = await client.command('job.retry', { job: parent });
  expect(await originalsOf(downstream)).toEqual([live, ended]);
  expect((await client.describeJobs(downstream)).map(({ tasks }) => tasks.total)).toEqual([2, 1]);
});

it('tells data on standard input from an empty one', async () => {
  const given = async (source) => {
    const job = await client.submit({ shell: 'cat; exit 1', stdin: true });
    await client.writeInput(job, source);
    return (await client.wait(job)).id;
  };
  const [data, empty] = await Promise.all([given([Buffer.from('x')]), given([])]);
  expect(await client.command('job.retry', { job: empty })).toMatchObject({ notices: [] });
  const stderr = expect.stringContaining('--no-stdin');
  expect(await cluster.berth('retry', data)).toMatchObject({ code: 1, stderr });
  expect(await cluster.json('retry', '--json', '--no-stdin', data)).toMatchObject({
    retries: [{ retryOf: data }],
  });

  const late = await cancelled({ stdin: true });
  await client.writeInput(late, [Buffer.from('x')]);
  await expect(client.command('job.retry', { job: late })).rejects.toMatchObject({ code: 'input-dropped' });
});

it("keeps to the caller's projects and environment", async () => {
  const ada = await clientFor('ada', ['lab']);
  const job = await cancelled({}, ada);
  const hidden = await client.submit({ command: ['true'], project: 'other', after: job });
  expect(await ada.command('job.retry', { job })).toMatchObject({ downstream: [], notices: [] });
  await expect(ada.command('job.retry', { job: hidden })).rejects.toMatchObject({ code: 'unknown-job' });

  const exported = await cluster.output('run', '-d', '--project', 'lab', '--export-env', '--', 'false');
  await client.wait(exported);
  await expect(ada.command('job.retry', { job: exported })).rejects.toThrow('the environment of admin');
  expect(idsOf(await client.command('job.retry', { job: exported }))).toHaveLength(1);
});

it("lets a dashboard's session repeat only its own work, and change nothing but a priority", async () => {
  const sessionOf = async (token) =>
    cluster.clientOf((await token.query('session.create', { kind: 'browser' })).secret);
  const una = await clientFor('una', ['web']);
  const reader = await client.createToken({ name: 'rita', role: 'reader', projects: ['web'] });
  const [session, admins, readers] = await Promise.all(
    [una, client, cluster.clientOf(reader.secret)].map(sessionOf),
  );
  const [ended, job] = [await cancelled({}, una), await una.submit({ command: ['true'], cpu: 64 })];
  const codeOf = (as, name, input) =>
    as.command(name, input).then(
      () => 'ok',
      ({ code }) => code,
    );

  const changes = [{ cpu: 1 }, { memory: '1Gi' }, { gpu: 0 }, { selector: ['a=b'] }, { timeout: 0 }];
  const refused = [
    ...[...changes, { maxRunning: 1 }, { maxFailures: 1 }].map((change) =>
      codeOf(session, 'job.update', { job, priority: 1, ...change }),
    ),
    ...[...changes, { priority: 1 }, { stdin: false }].map((change) =>
      codeOf(session, 'job.retry', { job: ended, ...change }),
    ),
    codeOf(admins, 'job.retry', { job: ended }),
    codeOf(readers, 'job.hold', { job }),
  ];
  expect(new Set(await Promise.all(refused))).toEqual(new Set(['forbidden']));

  await session.command('job.hold', { job });
  await admins.command('job.update', { job, priority: -3 });
  expect(await client.query('job.get', { job })).toMatchObject({ held: true, spec: { priority: -3 } });
  await session.command('job.release', { job });
  const retried = await session.command('job.retry', { job: ended, tasks: 0, downstream: false });
  expect(await client.describeJobs(idsOf(retried))).toMatchObject([{ owner: 'una' }]);
});
