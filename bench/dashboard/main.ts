import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import type { Browser } from 'playwright-core';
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
const STEPS = 20;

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
  const shown = (position: number): Promise<void> => page.locator(`[data-position="${position}"]`).waitFor();
  let at = 0;
  const open = (path: string, position: number): Promise<void> =>
    go(`${path}?at=${(at = position)}`).then(() => shown(at));
  const step = (by: 1 | -1): Promise<void> =>
    page
      .getByRole('button', { name: by > 0 ? 'Forward' : 'Back', exact: true })
      .dispatchEvent('click')
      .then(() => shown((at += by)));
  const jumpsOn = (path: string, from: number): (() => Promise<void>)[] =>
    Array.from(
      { length: JUMPS },
      (_, jump) => () => open(path, Math.round(size.events * (0.2 + 0.8 * ((from + 0.382 * jump) % 1)))),
    );
  const stepsBy = (by: 1 | -1): (() => Promise<void>)[] =>
    Array.from({ length: STEPS }, () => () => step(by));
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

  const travels: Record<string, Figures> = {};
  for (const [index, path] of ['audit', 'jobs', `cluster/node-${size.nodes >> 1}`].entries())
    for (const [name, moves] of Object.entries({
      jump: jumpsOn(path, 0.13 * index),
      back: stepsBy(-1),
      forward: stepsBy(1),
    })) {
      const times: number[] = [];
      for (const move of moves) times.push(await timeMs(move));
      const [medianMs, slowestMs] = [rounded(percentile(times, 0.5)), rounded(percentile(times, 1))];
      console.error(path, name, times.map(Math.round).join(' '));
      travels[`${path}: ${name}`] = { medianMs, slowestMs };
      if (values.screenshots) await page.screenshot({ path: `${values.screenshots}/past ${index}.png` });
    }
  console.table(travels);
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
