import { expect, it } from 'vitest';
import { until } from '#testing';
import { gate, on, Stage } from './stage.js';

const stage = await Stage.shared({ workers: { a: { cpu: 1 } } });
const { cluster, client } = stage;

/** Each task fails if it meets another, and writes down that it ran. */
async function startArray(first = 'true') {
  const line = `${first}; mkdir $BERTH_JOB_ID.core && echo $BERTH_TASK_INDEX >>$BERTH_JOB_ID.log; exec rmdir $BERTH_JOB_ID.core`;
  const job = await stage.submit(line, { array: 1_000_000, selector: on('a') });
  const ran = () => stage.read(`${job}.log`).split('\n').slice(0, -1);
  const queuesAgain = async () =>
    cluster.event('attempt.placed', { job, queuedAhead: true }, await stage.position());
  await queuesAgain();
  return { job, ran, queuesAgain, get: () => client.query('job.get', { job }) };
}

it('runs each task once and alone, through a hold, a drain and restarts', async () => {
  const { job, ran, queuesAgain, get } = await startArray();
  await client.command('node.drain', { node: 'a' });
  // Only the task that had started by the reply may write after it.
  const atReply = ran().length;
  await client.query('node.get', { node: 'a', waitMs: 30_000 });
  expect(ran().length).toBeLessThanOrEqual(atReply + 1);

  await client.command('node.undrain', { node: 'a' });
  await queuesAgain();
  await Promise.all([cluster.restart('a'), cluster.restart('gcs')]);
  await queuesAgain();
  await client.command('job.hold', { job });
  await until(async () => (await get()).state === 'PENDING');

  const { tasks } = await get();
  expect([tasks.failed, ran().length, new Set(ran()).size]).toEqual([0, tasks.succeeded, tasks.succeeded]);
});

it("lets another project's job in", async () => {
  const { queuesAgain } = await startArray();
  expect(await stage.run('echo in', { project: 'other' })).toEqual(['in']);
  await queuesAgain();
});

it('gives back what waits behind a task that turns out long', async () => {
  const { job, get } = await startArray(`[ ! -e slow ] || { touch stuck; ${gate('go')}; }`);
  stage.open('slow');
  await until(() => stage.has('stuck'));
  await until(async () => !(await get()).queuedAhead);
  expect((await get()).tasks).toMatchObject({ running: 1, failed: 0 });
  expect(await stage.why(job)).not.toMatch(/queued ahead|declined/);
});
