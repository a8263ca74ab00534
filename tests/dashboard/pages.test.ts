import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { until } from '#testing';
import { ownCluster, sharedCluster } from '../use-cluster.js';
import { visitorOf } from './visitor.js';

const cluster = await sharedCluster({
  workers: { 'gpu-1': { args: ['--gpus', '2'] } },
  env: { BERTH_SNAPSHOT_EVERY: '10' },
});
const { link, page, button, go, region, see, signIn, signInWith } = await visitorOf(cluster);

const { client } = cluster;
const home = `${cluster.record.httpUrl}/`;
const card = () => page().getByRole('article', { name: 'gpu-1' });
const stateOf = async (job: string) => (await client.query('job.get', { job })).state;
const queue = (project?: string) => client.submit({ command: ['true'], cpu: 64, project });

it('signs in by a link that is not the token, and leaves no secret in the address', async () => {
  const secret = link.split('=')[1]!;
  expect(link).not.toContain(cluster.record.token);
  await expect(cluster.clientOf(secret).query('job.list', {})).rejects.toMatchObject({ code: 'forbidden' });

  await signIn();
  await card().waitFor();
  expect(page().url()).not.toContain(secret);
  expect(await page().context().cookies()).toEqual([]);
  const kept = cluster.clientOf(await page().evaluate(() => localStorage.getItem('berth.session')!));
  await expect(kept.uploadWorkdir(new Uint8Array(1))).rejects.toMatchObject({ code: 'forbidden' });
  await expect(kept.submit({ command: ['true'] })).rejects.toMatchObject({ code: 'forbidden' });
});

it('says when there is nothing to show, and what went wrong', async () => {
  const empty = await ownCluster({ workers: 0, replicas: { scheduler: 0 } });
  await signIn(await empty.output('dashboard'));
  for (const [path, text] of Object.entries({
    jobs: 'No jobs yet',
    groups: 'No groups',
    autoscaler: 'No node types',
    'jobs/j0-none': 'no job has the id j0-none',
  })) {
    await go(path);
    await see(text);
  }
});

it('opens a long log at its end', async () => {
  const job = await client.submit({ command: ['seq', '400000'] });
  await client.wait(job);
  await signIn();
  await go(`jobs/${job}`);
  await see('400000', page().getByRole('log'));
  const lines = await page().getByRole('log').locator('div').allTextContents();
  expect([lines.length, ...lines.slice(0, 2)]).toEqual([
    1001,
    expect.stringContaining('Only the end'),
    '399001',
  ]);
});

it('follows a job live, keeps its markup as text, and cancels it after asking', async () => {
  const markup = '<img src=x onerror="document.title=1"><b>bold</b>';
  await signIn();
  await go('cluster');
  const job = await client.submit({
    name: markup,
    env: { MARKUP: markup },
    shell: 'echo "$MARKUP"; until [ -e go ]; do sleep 0.1; done; echo later; sleep 600',
    cwd: cluster.dir,
    gpu: 1,
  });
  await card().getByRole('listitem', { name: 'GPU 0' }).getByRole('link', { name: markup }).click();
  await see(markup, page().getByRole('log'));
  await client.wait(await client.submit({ command: ['touch', cluster.at('go')] }));
  await see('later', page().getByRole('log'));
  expect(await page().getByRole('heading', { level: 1 }).textContent()).toBe(markup);
  expect(await page().locator('main img, main b').count()).toBe(0);

  await button('Cancel job').press('Enter');
  await page().keyboard.press('Escape');
  expect(await stateOf(job)).toBe('RUNNING');
  await button('Cancel job').press('Enter');
  await page().keyboard.press('Tab');
  await page().keyboard.press('Enter');
  await see('Cancelled', region('Attempts'));
  await see(/job was cancelled/, region('Why'));
});

it('finds a waiting job by keyboard, and says first why it waits', async () => {
  await client.submit({ command: ['echo', 'needle'], cpu: 64 });
  const job = await queue();
  await signIn();
  await go('jobs');
  await page().getByRole('link', { name: job }).waitFor();
  await page().keyboard.press('/');
  await page().keyboard.type('NEEDLE');
  await page().getByRole('link', { name: job }).waitFor({ state: 'detached' });
  await see('needle', page().locator('tbody'));
  await until(async () => (await page().locator('tbody tr').count()) === 1);
  await go(`jobs/${job}`);
  await see(/can never fit/, page().getByRole('region').first());
});

it("shows a group's bundles on their nodes, and the autoscaler's node types", async () => {
  await client.command('group.create', { name: 'held', bundles: [{ cpu: 1, gpu: 1 }] });
  await signIn();
  await go('groups');
  await page().getByRole('link', { name: 'held' }).click();
  await see('gpu-1', region('Bundles'));
  await client.command('group.remove', { group: 'held' });
  await see('Released', region('Bundles'));

  const type = { kind: 'NodeType', name: 'small', provider: 'local', max: 3 } as const;
  await client.command('apply', { objects: [{ ...type, resources: { cpu: 1, memory: '1Gi' } }] });
  onTestFinished(() => client.command('delete', { kind: 'NodeType', name: 'small' }));
  await go('autoscaler');
  await see('0 to 3', region('Node types'));
});

it('drains with a countdown and undrains, and travels back to the drain', async () => {
  const job = await client.submit({ name: '<b>past</b>', command: ['sleep', '600'], gpu: 1 });
  const started = await cluster.event('attempt.started', { job });
  await client.command('job.cancel', { job });
  await client.wait(job);
  // The page is to start from a snapshot, and not from the first event.
  await until(async () => {
    const { position } = await client.query('job.get', { job: await queue() });
    return (await client.query('snapshot.find', { atMost: position })).snapshot;
  });
  await signIn();
  await go('cluster');
  await page().getByRole('application').press('Enter');
  await card().locator('a:focus').press('Enter');
  await button('Drain').click();
  await page().getByLabel('Deadline').fill('soon');
  await page().keyboard.press('Enter');
  await see(/deadline: expected/, page().getByRole('dialog'));
  await page().getByLabel('Deadline').fill('1h');
  await page().keyboard.press('Enter');
  await see(/Draining · 59m.* left/);
  await button('Undrain').click();
  await page().getByRole('dialog').getByRole('button', { name: 'Undrain' }).click();
  await see('Alive');

  const [drain] = await cluster.events('node.draining');
  expect((await client.query('snapshot.find', { atMost: drain!.position })).snapshot).toBeDefined();
  await go('audit');
  const slider = page().getByRole('slider');
  await slider.fill(String(drain!.position));
  await see('Draining · 1h left', card());
  await see('node.draining', region('Events').locator('[aria-current=true]'));
  await slider.press('ArrowLeft');
  await see('Alive', card());
  await slider.fill(String(started.position));
  await see(/<b>past/, card());
  await slider.press('Home');
  await see('No node had joined');
  await page().getByLabel('Time', { exact: true }).fill('2200-01-01T00:00');
  await button('Go to time').click();
  await see('node.undrained', region('Events').locator('[aria-current=true]'));
});

it('reconnects by itself', async () => {
  const job = await queue();
  await signIn();
  await go('jobs');
  await page().getByRole('link', { name: job }).waitFor();
  const rows = await page().locator('tbody tr').count();
  await cluster.kill('gcs', { restart: false });
  await see('Reconnecting', page().getByRole('status'));
  expect(await page().locator('tbody tr').count()).toBe(rows);
  await cluster.restart('gcs');
  await see(await queue());
  await see('Live', page().getByRole('status'));
});

it('takes no command from another site, and cannot be framed by one', async () => {
  const job = await queue();
  const stranger = createServer((_, response) =>
    response.setHeader('content-type', 'text/html').end(`<iframe src="${home}#/jobs/${job}"></iframe>`),
  ).listen(0, '127.0.0.1');
  await once(stranger, 'listening');
  onTestFinished(() => void stranger.close().closeAllConnections());
  await signIn();
  await go(`jobs/${job}`);
  const opening = page().context().waitForEvent('page');
  await page().evaluate(
    (url) => void open(url),
    `http://127.0.0.1:${(stranger.address() as { port: number }).port}/`,
  );
  const other = await opening;
  await other.waitForLoadState();
  const outcomes = await other.evaluate(
    async ([url, body]) => {
      const send = (init: object) =>
        fetch(url!, { method: 'POST', body, credentials: 'include', ...init }).then(
          ({ type }) => type,
          () => 'blocked',
        );
      return [await send({ mode: 'no-cors' }), await send({ headers: { authorization: 'Bearer x' } })];
    },
    [`${home}v1/commands/job.cancel`, JSON.stringify({ job })],
  );

  expect(outcomes).toEqual(['opaque', 'blocked']);
  expect(other.frames()[1]!.url()).not.toContain(home);
  expect(await stateOf(job)).toBe('PENDING');
});

it('shows each role only its projects and its actions, until its token is revoked', async () => {
  const job = await queue('red');
  const tokenOf = async (role: 'reader' | 'submitter') =>
    (await client.createToken({ name: role, role, projects: ['red'] })).secret;

  await signIn();
  await go(`jobs/${job}`);
  await signInWith(await tokenOf('submitter'));
  await button('Cancel job').waitFor();
  await go('cluster/gpu-1');
  await region('Reserved').waitFor();
  expect(await page().locator('main button').count()).toBe(0);

  await go(`jobs/${job}`);
  await signInWith(await tokenOf('reader'));
  await region('Details').waitFor();
  expect(await page().locator('main button').count()).toBe(0);
  expect(await page().locator('nav a').allTextContents()).toEqual(['Cluster', 'Jobs', 'Groups', 'Audit']);
  await go('jobs');
  await page().getByRole('link', { name: job }).waitFor();
  expect(await page().locator('tbody tr').count()).toBe(1);
  await go('audit');
  await see('The past state is for administrators');

  await client.command('token.revoke', { token: 'reader' });
  await see('Your session has ended');
  await page().goto(`${link}x`);
  await see('This link has expired');
});

it('follows the system into the dark', async () => {
  await signIn();
  const background = () => page().evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page().emulateMedia({ colorScheme: 'dark' });
  await until(async () => (await background()) !== light);
});
