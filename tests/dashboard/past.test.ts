import { writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { visitorOf } from './visitor.js';

const cluster = await sharedCluster({
  workers: { a: { args: ['--gpus', '2'] }, b: {} },
  replicas: { autoscaler: 0 },
  env: { BERTH_SNAPSHOT_EVERY: '20' },
});
const { page, button, go, region, see, signIn } = await visitorOf(cluster, { timezoneId: 'Asia/Tokyo' });
const { client } = cluster;

const shown = (position: number) => page().locator(`[data-position="${position}"]`).waitFor();
const cells = (name: string) =>
  region(name)
    .locator('tbody tr')
    .evaluateAll((rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent)));

// The history that every test looks back on. By the end of it nothing runs, and the group's name has been used again.
await client.command('group.create', { name: 'ring', bundles: [{ cpu: 0.1, gpu: 1 }] });
await client.waitForGroup('ring');
const inside = await client.submit({ name: 'inside', command: ['sleep', '600'], cpu: 0.1, group: 'ring' });
const array = await client.submit({
  name: '<b>sweep</b>',
  command: ['sleep', '600'],
  array: 2,
  cpu: 0.1,
  gpu: 0.5,
});
await until(async () => (await cluster.events('attempt.started')).length === 3);
await client.apply(Array.from({ length: 30 }, () => ({ kind: 'Job', command: ['true'], hold: true })));
const { position: busy } = await client.query('moment.find', {});
await client.cancel([array]);
await client.wait(array);
await client.command('group.remove', { group: 'ring' });
await client.wait(inside);
await client.command('group.create', { name: 'ring', bundles: [{ cpu: 0.1, count: 2 }] });
await client.waitForGroup('ring');

it("shows a node's past holders as berth audit who does", async () => {
  const { position: ending } = await cluster.event('attempt.ended', { job: array });
  await signIn();
  await go(`cluster/a?at=${ending}`);
  const counts = [];
  for (const position of [ending, busy, (await cluster.event('attempt.placed', { job: array })).position]) {
    await page().getByRole('slider').fill(String(position));
    await shown(position);
    const holders = JSON.parse(
      await cluster.output('audit', 'who', '--node', 'a', '--at', String(position), '--json'),
    );
    const names = { [array]: '<b>sweep</b>', [inside]: 'inside' };
    const attempts = holders.filter(({ kind }) => kind === 'attempt');
    expect((await cells('Attempts')).map((row) => row.slice(0, 2))).toEqual(
      attempts.map(({ job, task }) => [names[job], String(task)]),
    );
    expect((await cells('Bundles')).map((row) => row.slice(0, 2))).toEqual(
      holders.filter(({ kind }) => kind === 'bundle').map(({ group, bundle }) => [group, String(bundle)]),
    );
    counts.push(attempts.length);
  }
  expect(counts.slice(0, 2)).toEqual([2, 3]);
});

it('stays in the past along its links, says so on each page, and offers no action there', async () => {
  await signIn();
  await go(`audit?at=${busy}`);
  await shown(busy);
  expect((await cells('Running jobs')).map(([id]) => id)).toEqual([array, inside]);
  for (const [name, text] of [
    ['a', 'Alive'],
    ['inside', 'Running'],
    ['ring', 'Created'],
  ] as const) {
    await page().getByRole('link', { name, exact: true }).first().click();
    await page().getByRole('heading', { level: 1, name, exact: true }).waitFor();
    await shown(busy);
    await see(text, page().locator('.heading'));
    await see(`position ${busy} of`, region('The past'));
    expect(await page().locator('.past .heading button').count()).toBe(0);
  }
  expect(await cells('Bundles')).toMatchObject([{ 1: 'a', 4: '1' }]);
  await button('Back').click();
  await shown(busy - 1);
  await page().locator('nav').getByText('Jobs').click();
  await shown(busy - 1);
  await page().getByRole('link', { name: 'Return to the present' }).click();
  await see('Cancelled', page().locator('tbody'));
  await go(`jobs/${array}?at=2`);
  await see(/was not submitted until/);
  await go('audit?at=1');
  await see('No node had joined');
});

it('goes to the position that berth audit gives for a time, in the zone that it names', async () => {
  const second = (await cluster.event('job.submitted', { job: array })).time.slice(0, 19);
  const { position } = JSON.parse(await cluster.output('audit', 'state', '--at', second, '--json'));
  const goTo = async (time: string, zone: string) => {
    await page()
      .getByLabel('Time', { exact: true })
      .fill(time.replace(/(T\d\d:\d\d):00$/, '$1'));
    await page().getByLabel('Time zone').selectOption({ label: zone });
    await button('Go to time').click();
  };
  await signIn();
  const inTokyo = new Date(Date.parse(`${second}Z`) + 9 * 3_600_000).toISOString().slice(0, 19);
  for (const [time, zone] of [
    [second, 'UTC'],
    [inTokyo, 'Asia/Tokyo'],
  ]) {
    await go(`audit?at=${busy}`);
    await goTo(time!, zone!);
    await shown(position);
  }
  await goTo('2200-01-01T00:00', 'UTC');
  await see(/is in the future/);
});

it('leads from an old job to its own group, with its jobs and its history', async () => {
  await signIn();
  await go(`jobs/${inside}`);
  await region('Details').getByRole('link', { name: 'ring' }).click();
  await see('admin removed it', region('History'));
  await see('inside', region('Jobs'));
  await go('groups/ring');
  await see('No job was submitted into it');
  expect(await region('History').textContent()).not.toContain('removed');
});

it("tells of a group's repair, and of a quarantine with its cause", async () => {
  const sick = cluster.at('sick');
  await cluster.addWorker('c', {
    args: ['--health-command', `[ ! -e ${sick} ] || { echo no disk; exit 1; }`, '--health-interval', '1s'],
  });
  await client.command('group.create', {
    name: 'wide',
    strategy: 'STRICT_SPREAD',
    bundles: [{ cpu: 0.1, count: 2 }],
  });
  const node = (await client.waitForGroup('wide')).bundles[0]!.node!;
  await client.command('node.drain', { node, deadline: '1s' });
  await cluster.event('group.rescheduling', { group: 'wide' });
  await signIn();
  await go('groups/wide');
  await see(`Its repair began: ${node} was drained`, region('History'));
  await client.command('node.undrain', { node });

  writeFileSync(sick, '');
  await go('cluster?state=QUARANTINED');
  await see(/Quarantined: .*no disk/, page().getByRole('article', { name: 'c', exact: true }));
});
