import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import type { Browser } from 'playwright-core';
import { TestCluster } from '#testing';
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
  const travel = async (position: number): Promise<void> => {
    await page.locator('[type=range]').fill(String(position));
    await page.locator(`[data-position="${position}"]`).waitFor();
  };
  const middle = Math.round(size.events * 0.7);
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
    'travel to a far position': () => go(`audit?at=${middle}`).then(() => travel(middle)),
    'step forward': () => travel(middle + 1),
    'step back': () => travel(middle),
  };
  const figures: Record<string, Figures> = {};
  for (const [name, step] of Object.entries(steps)) {
    console.error(name, (figures[name] = await traced(browser, step)));
    if (values.screenshots) await page.screenshot({ path: `${values.screenshots}/${name}.png` });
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
  const browser = await launchChromium(cluster.dir);
  await measure(cluster, browser).finally(() => browser.close());
} finally {
  await cluster.close();
}
