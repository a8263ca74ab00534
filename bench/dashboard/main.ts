import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import type { Browser, Page } from 'playwright-core';
import { TestCluster, until } from '#testing';
import { launchChromium } from '#testing/chromium';
import { percentile, rounded, timeMs, type Figures } from '../cluster/figures.js';
import { seedLedger } from './ledger.js';

/* The dashboard in Chromium, on a real gcs and Postgres that hold a synthetic ledger. No worker runs. */

const { values } = parseArgs({
  options: {
    nodes: { type: 'string', default: '10000' },
    jobs: { type: 'string', default: '100000' },
    events: { type: 'string', default: '1000000' },
    screenshots: { type: 'string' },
  },
});
const size = { nodes: Number(values.nodes), jobs: Number(values.jobs), events: Number(values.events) };

const JUMPS = 10;
const STEPS_AFTER_A_JUMP = 3;

interface TraceEvent {
  name: string;
  pid: number;
  tid: number;
  /** Wall and CPU time, in microseconds. */
  dur?: number;
  tdur?: number;
  args?: { name?: string };
}

/** How long the tasks of the page's main thread took. CPU time stays meaningful on a busy machine. */
async function traced(browser: Browser, work: () => Promise<unknown>): Promise<Figures> {
  await browser.startTracing(undefined, { categories: ['toplevel'] });
  const tookMs = await timeMs(work);
  const { traceEvents } = JSON.parse(String(await browser.stopTracing())) as { traceEvents: TraceEvent[] };
  const mains = traceEvents.filter(({ args }) => args?.name === 'CrRendererMain');
  const tasks = traceEvents.filter(
    ({ name, pid, tid }) =>
      name.endsWith('::RunTask') && mains.some((main) => main.pid === pid && main.tid === tid),
  );
  const cpuMs = tasks.map(({ tdur = 0 }) => tdur / 1000);
  return {
    tookMs: rounded(tookMs),
    cpuMs: rounded(cpuMs.reduce((sum, each) => sum + each, 0)),
    longestTaskMs: rounded(
      percentile(
        tasks.map(({ dur = 0 }) => dur / 1000),
        1,
      ),
    ),
    longestTaskCpuMs: rounded(percentile(cpuMs, 1)),
    tasksOver50CpuMs: cpuMs.filter((each) => each > 50).length,
  };
}

async function measure(cluster: TestCluster, browser: Browser): Promise<void> {
  const { client } = cluster;
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(600_000);
  const link = await cluster.output('dashboard');
  const go = (path: string): Promise<unknown> => page.goto(`${client.url}/#/${path}`);
  const steps: Record<string, () => Promise<unknown>> = {
    'open the cluster page': () => page.goto(link).then(() => page.locator('.card').first().waitFor()),
    'follow 40 drains': async () => {
      for (let node = 0; node < 40; node++)
        await Promise.all([
          client.command('node.drain', { node: `node-${node * 7}`, deadline: '1h' }),
          sleep(250),
        ]);
      await page.locator('.choice', { hasText: 'Draining 40' }).waitFor();
    },
    'point across the map': () =>
      page.mouse.move(60, 480).then(() => page.mouse.move(1300, 560, { steps: 60 })),
    'open and search the jobs': async () => {
      await go('jobs');
      await page.locator('tbody').waitFor();
      await page.locator('[type=search]').first().fill('no such job');
      await page.locator('.state strong').waitFor();
    },
  };
  const figures: Record<string, Figures> = {};
  for (const [name, step] of Object.entries(steps)) {
    console.error(name, (figures[name] = await traced(browser, step)));
    if (values.screenshots) await page.screenshot({ path: `${values.screenshots}/${name}.png` });
  }
  console.table(figures);
  await travel(page, go);
}

/** From the click or the new address until the page has every answer for the position, and has drawn it. */
async function travel(page: Page, go: (path: string) => Promise<unknown>): Promise<void> {
  // A locator asks ever less often, which would add up to half a second.
  const shown = (position: number): Promise<unknown> =>
    page.evaluate(`new Promise(function look(done) {
      requestAnimationFrame(() => (document.querySelector('[data-position="${position}"]') ? done() : look(done)));
    })`);
  const back = page.getByRole('button', { name: 'Back', exact: true });
  const figures: Record<string, Figures> = {};
  let jump = 0;
  for (const path of ['audit', 'jobs', `cluster/node-${size.nodes >> 1}`]) {
    const times: Record<'jump' | 'step back', number[]> = { jump: [], 'step back': [] };
    while (times.jump.length < JUMPS) {
      // Each is far from the last, and none is near an earlier one.
      let at = Math.round(size.events * (0.2 + 0.8 * ((0.382 * ++jump) % 1)));
      times.jump.push(await timeMs(() => go(`${path}?at=${at}`).then(() => shown(at))));
      for (let step = 0; step < STEPS_AFTER_A_JUMP; step++)
        times['step back'].push(await timeMs(() => back.dispatchEvent('click').then(() => shown(--at))));
    }
    for (const [name, all] of Object.entries(times)) {
      console.error(path, name, all.map(Math.round).join(' '));
      figures[`${path}: ${name}`] = {
        medianMs: rounded(percentile(all, 0.5)),
        slowestMs: rounded(percentile(all, 1)),
      };
    }
  }
  console.table(figures);
}

const cluster = await TestCluster.start({
  workers: 0,
  replicas: { scheduler: 0, 'worker-gateway': 0, autoscaler: 0 },
});
try {
  cluster.hold('gcs');
  await cluster.signal('gcs', 'SIGTERM');
  await seedLedger(cluster.databaseUrl(), size);
  await cluster.restart('gcs');
  // A cluster that has lived through its history has indexed it.
  const isIndexed = async (): Promise<boolean> =>
    ((await cluster.metric('gcs', 'berth_history_position')) ?? 0) >= size.events;
  await until(isIndexed, 'the history index', 1_800_000);
  const browser = await launchChromium(cluster.dir);
  await measure(cluster, browser).finally(() => browser.close());
} finally {
  await cluster.close();
}
