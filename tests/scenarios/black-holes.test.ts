import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { afterEach, expect, it, onTestFinished } from 'vitest';
import { on, Stage } from './stage.js';

const GOOD = ['b', 'c', 'd'];
const stage = await Stage.shared({
  worker: { cpu: 1 },
  workers: Object.fromEntries(['bad', ...GOOD].map((node) => [node, {}])),
});
const { cluster, client } = stage;

for (const node of GOOD) {
  const secrets = cluster.folder.at('workers', node, 'secrets', 'default');
  mkdirSync(secrets, { recursive: true });
  writeFileSync(`${secrets}/KEY`, 'value');
}
afterEach(() => client.command('node.undrain', { node: 'bad' }));

/** Each test has an owner of its own, whose last success on the bad node clears their record there. */
async function user(name: string) {
  const { secret } = await client.createToken({ name, role: 'submitter', projects: ['default'] });
  const owner = cluster.clientOf(secret);
  onTestFinished(async () => {
    await client.wait(await owner.submit({ command: ['true'], selector: on('bad') }));
  });
  return owner;
}

it.each([
  ['lacks a secret', { command: ['sleep', '0.2'], secrets: ['KEY'] }],
  ['lacks a program', { shell: '[ $BERTH_NODE = bad ] && exit 127; sleep 0.2', retries: 3 }],
])('runs all of a sweep on the other nodes when one %s', async (fault, spec) => {
  const owner = await user(fault.replaceAll(' ', '-'));
  const job = await owner.submit({ array: 20, ...spec });
  expect((await client.wait(job)).tasks).toMatchObject({ succeeded: 20 });
  expect((await cluster.events('attempt.placed', { job, node: 'bad' })).length).toBeLessThanOrEqual(3);
  expect(await cluster.events('job.excluded', { job })).toMatchObject([{ data: { node: 'bad' } }]);
  expect(await cluster.events('node.quarantined', { owner: fault.replaceAll(' ', '-') })).toEqual([]);
});

it('fails a job that starts nowhere, having tried each node once', async () => {
  const { code, stderr } = await cluster.berth('run', '--', 'no-such-program');
  expect([code, stderr]).toEqual([127, expect.stringContaining('could not start')]);
  const [{ id: job }] = (await client.query('job.list', { search: 'no-such-program' })).jobs;
  expect(await cluster.events('attempt.placed', { job })).toHaveLength(4);
});

it("quarantines a node that fails one owner's jobs, for that owner, until it is undrained", async () => {
  const ann = await user('ann');
  const jobs = await Promise.all(
    Array.from({ length: 12 }, () => ann.submit({ command: ['sleep', '0.3'], secrets: ['KEY'] })),
  );
  for (const job of jobs) expect((await client.wait(job)).state).toBe('SUCCEEDED');
  const { strikes } = (await cluster.event('node.quarantined', { node: 'bad', owner: 'ann' })).data;
  expect(strikes[0].message).toContain('secret KEY of project default is not on this node');
  expect(await cluster.output('nodes')).toMatch(/bad .*quarantined for ann: j\S+ could not start/);
  expect(await cluster.metric('gcs', 'berth_nodes_quarantined')).toBe(1);

  const pinned = await ann.submit({ command: ['true'], selector: on('bad') });
  expect(await stage.run('echo $BERTH_NODE', { selector: on('bad') })).toEqual(['bad']);
  await cluster.output('undrain', 'bad');
  expect((await client.wait(pinned)).state).toBe('SUCCEEDED');
  expect(await cluster.metric('gcs', 'berth_nodes_quarantined')).toBe(0);
});

it("quarantines a node for as long as its worker's health command fails", async () => {
  const fault = cluster.at('fault');
  writeFileSync(fault, 'the disk is read-only\n');
  await stage.addWorker('sick', { args: ['--health-command', `! cat ${fault}`, '--health-interval', '1s'] });
  const job = await stage.submit('echo $BERTH_NODE', { selector: on('sick') });
  expect(await stage.why(job)).toMatch(
    /sick is quarantined: the health command exited with 1: the disk is read-only/,
  );
  rmSync(fault);
  expect(await stage.linesOf(job)).toEqual(['sick']);
});
