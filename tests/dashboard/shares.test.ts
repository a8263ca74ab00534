import { expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { visitorOf } from './visitor.js';

const cluster = await sharedCluster({
  worker: { cpu: 2 },
  replicas: { autoscaler: 0 },
  env: { BERTH_HOLD_AFTER: '1ms' },
});
const { page, button, go, region, see, signIn, signInWith } = await visitorOf(cluster);
const { client } = cluster;

await client.command('apply', {
  objects: [
    { kind: 'Project', name: 'lab' },
    { kind: 'Project', name: 'vision', parent: 'lab', limit: { cpu: 7 } },
  ],
});
const submit = (name: string, project: string, cpu: number) =>
  client.submit({ name, project, cpu, command: ['sleep', '600'], timeout: '1h' });
await submit('runs', 'vision', 2);
await cluster.event('attempt.started');
await submit('grand-plan', 'secret', 2);
await submit('mine', 'vision', 1);
await until(async () => (await client.query('line', {})).reservations.length > 0);

const rowOf = (panel: string, text: string) => region(panel).getByRole('row').filter({ hasText: text });

it('shows shares, the line and reservations, and to a reader only its own by name', async () => {
  await signIn();
  await go('shares');
  await rowOf('Projects', 'vision')
    .getByRole('img', { name: 'Holds 2 of 2, is entitled to 1, waits for 1' })
    .waitFor();
  await see(/^1grand-plan(Within|In about) /, rowOf('The line', 'grand-plan').locator('..'));
  await see('for up to 1h', region('Reservations').getByRole('listitem').filter({ hasText: 'grand-plan' }));

  await region('Projects').getByRole('link', { name: 'vision' }).click();
  await button('5 min').click();
  await button('Memory').click();
  await page().reload();
  await region('Memory held by vision').waitFor();
  expect(await button('5 min').getAttribute('aria-pressed')).toBe('true');

  await signInWith((await client.createToken({ name: 'ann', role: 'reader', projects: ['vision'] })).secret);
  await button('Sign out').waitFor();
  await go('shares');
  await see('Other projects', region('Projects'));
  await see('1 job of another project', region('The line'));
  await see('Work of another project', region('Reservations'));
  expect(await page().locator('main').innerHTML()).not.toMatch(/secret|grand-plan/);

  // A step back by keyboard shows a recorded moment.
  const chart = region('Cores held by all projects');
  await see('peak 2', chart);
  await chart.getByRole('img').press('ArrowLeft');
  await chart.locator('time').waitFor();
  expect(await region('Cores waited for').locator('time').textContent()).toBe(
    await chart.locator('time').textContent(),
  );
});
