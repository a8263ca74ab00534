import { once } from 'node:events';
import { createServer } from 'node:http';
import { beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { until } from '#testing';
import { ownCluster, sharedCluster } from '../use-cluster.js';
import { visitorOf } from './visitor.js';

const cluster = await sharedCluster({
  workers: { 'gpu-1': { args: ['--gpus', '2'] } },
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
  expect(await page().locator('nav a').allTextContents()).toEqual([
    'Cluster',
    'Jobs',
    'Groups',
    'Shares',
    'Audit',
  ]);
  await go('jobs');
  await page().getByRole('link', { name: job }).waitFor();
  expect(await page().locator('tbody tr').count()).toBe(1);
  await go('audit');
  await card().waitFor();
  await page().locator('nav').getByText('Jobs').click();
  await page().getByRole('link', { name: job }).waitFor();
  expect(await page().locator('tbody tr').count()).toBe(1);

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

describe('a confirmation', () => {
  const confirm = (name: string) => page().getByRole('dialog').getByRole('button', { name }).click();
  const drainOf = async () => (await client.query('node.get', { node: 'gpu-1' })).drain;
  beforeEach(async () => {
    onTestFinished(() => client.command('node.undrain', { node: 'gpu-1' }));
    await signIn();
    await go('cluster/gpu-1');
    await button('Drain').click();
  });

  it('sends the command that it was opened for, whatever has happened since', async () => {
    await client.command('node.drain', { node: 'gpu-1' });
    await see('Drained · Empty');
    await page().getByRole('textbox', { name: 'Deadline' }).fill('soon');
    await confirm('Drain');
    await see(/deadline: expected/, page().getByRole('dialog'));
    await page().getByRole('textbox', { name: 'Deadline' }).fill('1h');
    await confirm('Drain');
    await until(async () => (await drainOf())?.deadlineAtMs);
    await button('Undrain').click();
    await confirm('Undrain');
    await see('Alive');
  });

  it('sends nothing after Go back, and says that it got no answer', async () => {
    let sent = 0;
    page().on('request', (request) => (sent += Number(request.url().endsWith('node.drain'))));
    await page().context().setOffline(true);
    await confirm('Drain');
    await see(/cannot reach/, page().getByRole('dialog'));
    await confirm('Go back');
    await page().context().setOffline(false);
    await see(/"Drain" got no answer/);
    await client.command('node.drain', { node: 'gpu-1', atMs: Date.now() + 3_600_000 });
    await see('Maintenance ahead');
    expect([sent, await drainOf()]).toEqual([1, undefined]);
  });
});

it("counts down a drain by the cluster's clock, takes a new deadline, and says when the node is empty", async () => {
  const job = await client.submit({ command: ['sleep', '600'], gpu: 0.143 });
  await cluster.event('attempt.started', { job });
  onTestFinished(() => client.command('node.undrain', { node: 'gpu-1' }));
  await page().clock.setSystemTime(Date.now() + 86_400_000);
  await signIn();
  await client.command('node.drain', { node: 'gpu-1', deadline: '1h' });
  await see(/Draining · 59m.* left/, card());
  expect(await card().getByRole('listitem').filter({ hasText: job }).textContent()).toMatch(/14\.3%$/);
  await go('cluster/gpu-1');
  await see(/\(14\.3%\)/);
  await button('Set deadline').click();
  await page().getByRole('textbox', { name: 'Deadline' }).fill('3h');
  await page().keyboard.press('Enter');
  await see(/Draining · 2h59m.* left/);
  await client.command('job.cancel', { job });
  await see('Drained · Empty');
});

it('tells long names apart, and finds a node by its holder and a project by a part of its name', async () => {
  const names = ['a', 'b'].map((end) => `${'resnet-sweep-'.repeat(6)}${end}`);
  const jobs = await Promise.all(
    names.map((name) => client.submit({ name, project: 'Vision', command: ['sleep', '600'], gpu: 1 })),
  );
  onTestFinished(async () => void (await client.cancel(jobs), await client.waitForAll(jobs)));
  const isCut = (name: string) =>
    page()
      .getByText(name, { exact: true })
      .evaluate((at) => [at, at.parentElement!].some((it) => it.scrollWidth > it.clientWidth + 1));
  await signIn();
  for (const name of names) expect(await isCut(name)).toBe(false);

  const search = page().getByRole('searchbox');
  await page().getByRole('application').press('Enter');
  await card().locator('a:focus').waitFor();
  await search.fill('no such holder');
  await see('No node matches');
  await search.fill('SWEEP-B');
  await card().waitFor();
  expect(await search.evaluate((it) => it === document.activeElement)).toBe(true);

  await client.cancel([jobs[0]!]);
  await client.wait(jobs[0]!);
  await go('jobs');
  await page().getByLabel('Project').fill('vis');
  await until(
    async () => page().url().includes('project=vis') && (await page().locator('tbody tr').count()) === 2,
  );
  for (const name of names) expect(await isCut(name)).toBe(false);
});

it('keeps the place through a sign-in, a reload and Back, and tells of a link that no longer works', async () => {
  await client.apply(
    Array.from({ length: 55 }, (_, at) => ({
      kind: 'Job',
      name: `page-${at}`,
      command: ['true'],
      project: 'paged',
      hold: true,
    })),
  );
  await go('jobs?project=paged');
  await page().getByLabel('Token').waitFor();
  await page().goto('about:blank');
  await signIn();
  await button('Next').click();
  await see('Page 2');
  await until(async () => (await page().locator('tbody tr').count()) === 5);
  await page().locator('tbody a').first().click();
  await region('Details').waitFor();
  await page().goBack();
  await page().reload();
  await see('page-0');
  expect(await page().locator('tbody tr').count()).toBe(5);

  const place = page().url();
  const { secret } = await client.createToken({ name: 'leaver', role: 'administrator' });
  const { secret: revoked } = await cluster.clientOf(secret).query('session.create', { kind: 'link' });
  await client.command('token.revoke', { token: 'leaver' });
  await page().goto(`${home}#sign-in=${revoked}`);
  await see(/was revoked.* still signed in as admin/);
  expect(page().url()).toBe(place);
});
