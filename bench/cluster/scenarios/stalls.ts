import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '#testing';
import { medians, timeMs, type Figures } from '../figures.js';
import type { Rig, Scenario } from '../rig.js';
import { ownSizeAt } from '../sizes.js';
import { HOSTING_GROUP, NODES, TASKS_PER_NODE, WAITING_GROUPS, WAITING_JOBS } from '../waiting-work.js';
import { LASTING } from './placements.js';

const WAITING = 100_000;
/** Too small for all but the probes. */
const PROBE_NODES = { count: 50, cpu: 0.2 };
const PROBE_PAUSE_MS = 2;
/** Longer than work waits before room is reserved for it. */
const STARVING_MS = 35_000;
/** The scheduler gives full answers for a tenth of its time. */
const REST_FACTOR = 10;
/** Their median is reported, since the scheduler may happen to choose reservations during one. */
const ROUNDS = 3;
const LAST_EVENTS = 100;

/** The longest that a probe takes, when they follow each other until the work is over. */
async function longestMs(probe: () => Promise<unknown>, work: Promise<unknown>): Promise<number> {
  let [isOver, longest] = [false, 0];
  const over = work.finally(() => (isOver = true));
  for (; !isOver; await sleep(PROBE_PAUSE_MS)) longest = Math.max(longest, await timeMs(probe));
  await over;
  return longest;
}

/** Gives what to ask about, by its kind. */
async function fill({ api, workers }: Rig): Promise<Record<string, string>> {
  await workers.grow(NODES, { cpu: TASKS_PER_NODE });
  await workers.grow(PROBE_NODES.count, { cpu: PROBE_NODES.cpu });
  await api.place(HOSTING_GROUP);
  const arrays = (NODES * TASKS_PER_NODE - HOSTING_GROUP.bundles.length) / 100;
  await api.submitAll(arrays, (at) => ({ ...LASTING, array: 100, timeout: `${7200 + at}s` }));
  const named: Record<string, string> = {};
  for (const [kind, job] of Object.entries(WAITING_JOBS).filter(([, { group }]) => group))
    named[kind] = (await api.call('job.submit', { ...LASTING, ...job })).job;
  await workers.whenStarted(NODES * TASKS_PER_NODE);
  const jobs = await api.submitAll(WAITING, (at) => ({
    ...LASTING,
    ...ownSizeAt(at),
    timeout: `${3600 + at}s`,
  }));
  for (const [kind, job] of Object.entries(WAITING_JOBS))
    named[kind] ??= (await api.call('job.submit', { ...LASTING, ...job })).job;
  for (const group of WAITING_GROUPS) await api.call('group.create', group);
  const groups = Object.fromEntries(WAITING_GROUPS.map(({ name }) => [name, name]));
  return { first: jobs[0] ?? '', last: jobs.at(-1) ?? '', ...named, ...groups };
}

async function whyStalls(
  { api }: Rig,
  waiting: Record<string, string>,
  place: () => Promise<unknown>,
): Promise<Figures> {
  const figures: Figures = {};
  for (const [kind, of] of Object.entries(waiting)) {
    const answerMs = timeMs(() => api.call('why', { of }));
    figures[`stalls.placement.why.${kind}.ms`] = await longestMs(place, answerMs);
    figures[`stalls.answer.${kind}.ms`] = await answerMs;
    await sleep(REST_FACTOR * (await answerMs));
  }
  return figures;
}

/** A snapshot is due after as many events as the state has entities. Bulk brings it near, and the probes bring it about. */
async function snapshotStallMs({ api, workers }: Rig, job: string): Promise<number> {
  const latest = async (): Promise<number> =>
    (await api.call('snapshot.find', { atMost: Number.MAX_SAFE_INTEGER })).snapshot?.position ?? 0;
  const entities = NODES + workers.started + WAITING;
  const eventsLeft = async (): Promise<number> => (await latest()) + entities - (await api.position());
  for (let left = await eventsLeft(); left > LAST_EVENTS; left = await eventsLeft()) {
    const jobs = await api.submitAll(Math.min(1000, Math.floor(left / 4)), () => ({
      ...LASTING,
      hold: true,
    }));
    await api.call('jobs.cancel', { jobs });
  }
  const before = await latest();
  let toggles = 0;
  const toggle = (): Promise<unknown> => api.call(toggles++ % 2 === 0 ? 'job.hold' : 'job.release', { job });
  return longestMs(
    toggle,
    until(async () => (await latest()) > before, 'a snapshot'),
  );
}

async function loadingStallMs({ cluster }: Rig): Promise<number> {
  const isLeading = (): Promise<number | undefined> => cluster.metric('gcs', 'berth_gcs_leading');
  await cluster.kill('gcs');
  await until(async () => (await isLeading()) !== undefined, 'gcs to listen');
  return longestMs(isLeading, until(isLeading, 'gcs to lead'));
}

export const stalls: Scenario = {
  summary:
    'What a why and a snapshot hold up, with 100,000 tasks running on 10,000 nodes and 100,000 jobs waiting',
  once: true,
  async run(rig) {
    const { api, cluster, workers } = rig;
    const waiting = await fill(rig);
    await sleep(STARVING_MS);
    const place = (): Promise<unknown> =>
      Promise.all([
        workers.whenStarted(workers.started + 1),
        api.call('job.submit', { ...LASTING, cpu: 0.001, memory: '1Mi' }),
      ]);
    const ping = (): Promise<unknown> => api.call('whoami', {});
    await place();
    const figures: Figures = { 'stalls.placement.alone.ms': await longestMs(place, sleep(3000)) };
    const rounds: Figures[] = [];
    while (rounds.length < ROUNDS) rounds.push(await whyStalls(rig, waiting, place));
    Object.assign(figures, medians(rounds));
    figures['stalls.gcs.alone.ms'] = await longestMs(ping, sleep(3000));
    figures['stalls.gcs.beforeSnapshot.mb'] = rig.memoryMb('gcs');
    figures['stalls.gcs.snapshot.ms'] = await snapshotStallMs(rig, waiting.last ?? '');
    figures['stalls.gcs.afterSnapshot.mb'] = rig.memoryMb('gcs');
    figures['stalls.gcs.serving.ms'] = await longestMs(ping, cluster.restart('scheduler'));
    figures['stalls.gcs.loading.ms'] = await loadingStallMs(rig);
    return figures;
  },
};
