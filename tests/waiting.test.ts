import { existsSync, writeFileSync } from 'node:fs';
import pg from 'pg';
import { afterEach, expect, it } from 'vitest';
import { until } from '#testing';
import { gate } from './scenarios/stage.js';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({
  worker: { cpu: 1 },
  replicas: { autoscaler: 0 },
  env: { BERTH_MIN_RUN_TIME: '1ms' },
});
const { client: admin } = cluster;

const tokenFor = async (name: string, ...projects: string[]) =>
  (await admin.createToken({ name, role: 'submitter', projects })).secret;
const annToken = await tokenFor('ann', 'open');
const ann = cluster.clientOf(annToken);
const mallory = cluster.clientOf(await tokenFor('mallory', 'secret'));
const both = cluster.clientOf(await tokenFor('both', 'open', 'secret'));
const asAnn = (...args: string[]) =>
  cluster.spawn(args, { env: { BERTH_URL: cluster.record.httpUrl, BERTH_TOKEN: annToken } });

const guarantee = (guarantee?: object) =>
  admin.command('apply', { objects: [{ kind: 'Project', name: 'secret', guarantee }] });
afterEach(() => guarantee());

it('tells who is ahead and what a victim made room for, and names them only to those who may see them', async () => {
  const script = `cd ${cluster.dir}; [ -e stop ] && exit; trap '${gate('stop')}; exit 1' TERM; touch started; ${gate('never')}`;
  const run = asAnn('run', '--name', 'victim', '--timeout', '1h', '--grace', '5m', '--shell', script);
  await until(() => existsSync(cluster.at('started')) || run.child.exitCode !== null, 'the victim to start');
  expect(run.child.exitCode, run.stderr).toBeNull();
  const victim = await ann.findJob('victim');
  const waiting = await ann.submit({ command: ['true'] });
  const secret = await mallory.submit({
    name: 'grand-plan',
    shell: gate('done'),
    cwd: cluster.dir,
    timeout: '1h',
  });

  async function expectHidden(): Promise<void> {
    const answers = [];
    for (const job of [victim, waiting])
      answers.push(
        await ann.query('why', { of: job, positions: true }),
        await ann.query('task.list', { job }),
        await ann.query('job.attempts', { job }),
      );
    answers.push(
      await ann.query('job.list', { explain: true }),
      await ann.query('events.list', {}),
      await ann.query('line', {}),
    );
    expect(JSON.stringify(answers)).not.toMatch(
      new RegExp(`"secret"|project secret|mallory|grand-plan|${secret}`),
    );
  }

  const { stdout } = await asAnn('why', waiting).done;
  expect(stdout).toContain(
    '1 job of another project is ahead, because that project is further below its share',
  );
  expect(stdout).toMatch(/It should start at about .* UTC \(in 2h\d+m\)/);
  await expectHidden();
  const reference = { job: secret, name: 'grand-plan', project: 'secret' };
  for (const client of [admin, both])
    expect((await client.query('why', { of: waiting })).line).toMatchObject({
      place: 2,
      ahead: [{ rule: 'project-share', project: 'secret', first: [reference] }],
    });

  const { start } = await ann.query('why', { of: waiting });
  expect(JSON.parse((await asAnn('line', '--json').done).stdout).rows).toMatchObject([
    { jobs: 1, tasks: 1 },
    { job: waiting, place: 2, start },
  ]);
  expect((await asAnn('line').done).stdout).toMatch(
    new RegExp(`\\(1 job of another project\\) +1\n2 +${waiting} +open +ann +1 +1 core.* +about .* \\(in 2h`),
  );

  await guarantee({ cpu: 1 });
  await cluster.event('attempt.stopping', { job: victim });
  const cause = "to make room for work of another project, which is within its project's guarantee";
  expect((await ann.query('why', { of: victim })).details[0]).toContain(
    `is being preempted ${cause}; it has until`,
  );
  expect((await mallory.query('why', { of: secret })).start).toMatchObject({
    kind: 'by',
    because: 'preemption',
  });
  await expectHidden();

  writeFileSync(cluster.at('stop'), '');
  await cluster.event('attempt.ended', { job: victim });
  expect((await ann.query('task.list', { job: victim })).tasks).toMatchObject([
    { cause: `waits for a node; its last attempt was preempted ${cause}`, preempted: { rule: 'guarantee' } },
  ]);

  writeFileSync(cluster.at('done'), '');
  expect(await run.done).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`${cause}; it runs again`),
  });
  await expectHidden();
  expect(await both.query('why', { of: victim })).toMatchObject({
    state: 'SUCCEEDED',
    preemptions: [{ task: 0, number: 1, rule: 'guarantee', madeRoomFor: reference }],
    details: expect.arrayContaining([
      expect.stringContaining(`for job grand-plan (${secret}) of project secret`),
    ]),
  });
});

it('stores the history of shares, shows it as far as `shares` does, and has it after a kill', async () => {
  const lab = { kind: 'Project', name: 'lab' };
  await admin.command('apply', { objects: [lab, { kind: 'Project', name: 'open', parent: 'lab' }] });
  const job = await ann.submit({ command: ['true'], cpu: 64 });
  const history = (...projects: string[]) => ann.query('shares.history', { projects, resource: 'cpu' });
  await expect(history('secret')).rejects.toMatchObject({ code: 'forbidden' });
  const isStored = 'SELECT FROM samples WHERE step_ms = 1000 AND series @> \'{"lab cpu": [64000]}\'';
  const database = new pg.Client(cluster.databaseUrl());
  await database.connect();
  await until(async () => !!(await database.query(isStored)).rowCount).finally(() => database.end());
  await ann.cancel([job]);

  const killedAtMs = Date.now();
  await cluster.kill('gcs');
  const { cluster: all, projects } = await history('lab', 'open');
  for (const { waiting } of [all, ...projects]) expect(waiting).toContain(64_000);
  const { samples } = await ann.query('cluster.load', { periodMs: 3_600_000 });
  expect(samples.filter(({ untilMs }) => untilMs)).toHaveLength(1);
  expect(samples[0]?.atMs).toBeLessThan(killedAtMs);
  expect((await ann.query('cluster.load', {})).samples[0]?.atMs).toBeGreaterThan(killedAtMs);
  await admin.command('apply', { objects: [{ kind: 'Project', name: 'open' }] });
});

it('tells a group what it made room for', async () => {
  await ann.command('group.create', { name: 'pool', bundles: [{ cpu: 1 }] });
  await ann.waitForGroup('pool');
  await guarantee({ cpu: 1 });
  const job = await mallory.submit({ command: ['true'] });
  await mallory.wait(job);
  expect((await ann.query('why', { of: 'pool' })).details.at(-1)).toMatch(
    /^It was preempted at .* UTC to make room for work of another project, which/,
  );
  await ann.command('group.remove', { group: 'pool' });
  expect((await admin.query('why', { of: 'pool' })).preemptions).toEqual([
    { rule: 'guarantee', madeRoomFor: { job, project: 'secret' } },
  ]);
});
