import { describe, expect, it } from 'vitest';
import type { BerthClient } from '#client';
import type { JobInput } from '#contracts';
import { until } from '#testing';
import { gate, Stage } from './stage.js';

const stage = await Stage.shared({ workers: { n: { cpu: 8, standInGpus: 4 } } });
const { cluster, client: admin } = stage;

const person = async (name: string, ...projects: string[]) =>
  cluster.clientOf((await admin.createToken({ name, role: 'submitter', projects })).secret);
const apply = (...projects: object[]) => admin.apply(projects.map((it) => ({ kind: 'Project', ...it })));
const runningOf = async (job: string) => (await admin.query('job.get', { job })).tasks.running;
const runs = (job: string, tasks: number) =>
  until(async () => (await runningOf(job)) === tasks, `${tasks} tasks of ${job} to run`);

/** Each task takes a GPU, and runs until `finish` names it. */
const submit = (who: BerthClient, job: JobInput = {}) =>
  who.submit({ shell: gate('$BERTH_JOB_ID-${BERTH_TASK_INDEX:-0}'), cwd: cluster.dir, gpu: 1, ...job });

/** Gives the job that is placed next. */
async function finish(job: string, task: number): Promise<string> {
  const position = await stage.position();
  stage.open(`${job}-${task}`);
  return (await cluster.event('attempt.placed', {}, position)).data.job;
}

describe('with no set-up', () => {
  it('two projects share equally, whatever priority one of them gives itself', async () => {
    const pushy = await submit(await person('pushy', 'first'), { array: 20, priority: 1_000_000 });
    await runs(pushy, 4);
    const modest = await submit(await person('modest', 'second'), { array: 20 });

    expect([await finish(pushy, 0), await finish(pushy, 1)]).toEqual([modest, modest]);
    expect([await finish(pushy, 2), await finish(modest, 0)]).toEqual([pushy, modest]);
    const half = { entitled: { gpuMillis: 2000 }, held: { gpuMillis: 2000 } };
    const { rows } = await admin.shares();
    expect(rows.filter(({ held }) => held.gpuMillis)).toMatchObject([
      { project: 'first', ...half, waitingTasks: 15 },
      { project: 'second', ...half, waitingTasks: 17 },
    ]);
  });

  it("one person's sweep of 200 leaves the next free GPUs to another's two jobs, the older first", async () => {
    const [ann, bob] = [await person('ann', 'team'), await person('bob', 'team')];
    const sweep = await submit(ann, { array: 200 });
    await runs(sweep, 4);
    const [same, larger] = [await submit(bob), await submit(bob, { cpu: 1.5 })];

    expect([await finish(sweep, 0), await finish(sweep, 1), await finish(sweep, 2)]).toEqual([
      same,
      larger,
      sweep,
    ]);
  });
});

it('a limit holds for jobs and groups together, across a restart of gcs, until it is raised', async () => {
  await apply({ name: 'capped', limit: { gpu: 2 } });
  const carol = await person('carol', 'capped');
  const bundles = [{ gpu: 1 }];
  await carol.command('group.create', { name: 'kept', bundles });
  await stage.nodesOf('kept');
  const job = await submit(carol, { array: 3 });
  await runs(job, 1);
  await carol.command('group.create', { name: 'late', bundles });
  const { job: wide, notice } = await carol.command('job.submit', { command: ['true'], gpu: 3 });
  expect(notice).toBe(
    'cannot start until a limit is raised: it needs 3 GPUs, and the limit of project capped is 2 GPUs',
  );
  await carol.cancel([wide]);

  await cluster.restart('gcs');
  // Younger work of another project has had the free GPUs, so the scheduler has passed over this one's.
  expect(await stage.run('echo lent', { gpu: 2 })).toEqual(['lent']);
  expect(await finish(job, 0)).toBe(job);
  expect(await runningOf(job)).toBe(1);
  expect(await cluster.events('group.placed', { group: 'late' })).toEqual([]);

  await apply({ name: 'capped', limit: { gpu: 4 } });
  await runs(job, 2);
  expect(await stage.nodesOf('late')).toEqual(['n']);
});

describe('a submitter', async () => {
  await apply(
    { name: 'lab', weight: 3 },
    { name: 'ours', parent: 'lab', maxPriority: 5 },
    { name: 'rival', parent: 'lab' },
  );
  const { secret } = await admin.createToken({ name: 'dana', role: 'submitter', projects: ['ours'] });
  const dana = cluster.clientOf(secret);

  it('cannot change its project, and is held to its terms', async () => {
    await expect(dana.apply([{ kind: 'Project', name: 'ours' }])).rejects.toMatchObject({
      code: 'forbidden',
    });
    await expect(dana.command('delete', { kind: 'Project', name: 'ours' })).rejects.toMatchObject({
      code: 'forbidden',
    });
    await expect(submit(dana, { priority: 6 })).rejects.toThrow(
      'priority: must be at most 5 in project ours',
    );
  });

  it('sees its own share and those above it, and of the rest only sums', async () => {
    await runs(await submit(dana), 1);
    await runs(await submit(await person('spy', 'rival'), { array: 2 }), 2);
    await runs(await submit(await person('stranger', 'elsewhere')), 1);

    const report = await dana.shares({ owners: true, limit: 2 });
    expect(report.rows.map((row) => [row.owner ?? row.project ?? row.kind, row.held.gpuMillis])).toEqual([
      ['lab', 3000],
      ['ours', 1000],
      ['dana', 1000],
      ['others', 2000],
      ['others', 1000],
    ]);
    const { stdout } = await cluster.spawn(['shares', 'ours', '--owners'], { env: { BERTH_TOKEN: secret } })
      .done;
    expect(stdout).toMatch(/^ {2}\(other projects\) +1 +GPUs +2 +2 .*the highest priority is 5$/ms);
    const events = [];
    for await (const event of dana.events()) events.push(event);
    expect(events[0]).toMatchObject({ type: 'project.applied', data: { project: 'ours' } });
    expect(JSON.stringify([report, stdout, events])).not.toMatch(/rival|spy|elsewhere|stranger/);
    for (const project of ['rival', 'nowhere'])
      await expect(dana.shares({ project })).rejects.toThrow(`this token is for ours, not ${project}`);
  });
});
