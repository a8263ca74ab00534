import { expect, it } from 'vitest';
import { SampleArchive } from '../../apps/gcs/core/index.js';
import { Services } from './cluster/services.js';
import { ADMIN_TOKEN } from './cluster/settings.js';
import { Process } from './world/process.js';
import { SampleTable } from './world/sample-table.js';
import { START_MS, World } from './world/world.js';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;

async function start() {
  const world = new World(1);
  const services = new Services(world);
  const address = { name: 'gcs', skewMs: 0 };
  let process, gcs;
  const boot = async () => {
    process = new Process(world, address);
    gcs = services.gcs(process, (handle) => handle);
    while (!gcs.leading) await world.runFor(10);
  };
  const ask = async (name, input) => {
    const reply = await world.finish(gcs.handle(name, { token: ADMIN_TOKEN, input }));
    if (!reply.ok) throw new Error(reply.error.message);
    return reply.result;
  };
  await boot();
  const submit = (array) => ask('job.submit', { command: ['true'], array, project: 'lab' });
  const load = async (input) => (await ask('cluster.load', input)).samples;
  return { world, address, boot, ask, submit, load, kill: () => process.kill() };
}

const gapsIn = (samples) =>
  samples.flatMap(({ untilMs }, at) =>
    untilMs ? [[untilMs - START_MS, samples[at + 1]?.atMs - START_MS]] : [],
  );

it('keeps all but the last seconds of a gcs that is killed, and shows the time without one as a gap', async () => {
  const { world, boot, ask, submit, load, kill } = await start();
  await submit(3);
  await world.runFor(MINUTE_MS);
  kill();
  const killedAtMs = world.nowMs;
  await world.runFor(MINUTE_MS);
  await boot();
  const bootedAtMs = world.nowMs;
  await submit(4);
  await world.runFor(20_000);

  const samples = await load({ periodMs: HOUR_MS });
  const [[fromMs, untilMs], ...others] = gapsIn(samples);
  expect(others).toEqual([]);
  expect(fromMs).toBeGreaterThan(killedAtMs - 5500);
  expect(fromMs).toBeLessThanOrEqual(killedAtMs);
  expect(untilMs).toBeGreaterThanOrEqual(bootedAtMs);
  expect([...new Set(samples.map(({ waitingTasks }) => waitingTasks))]).toEqual([3, 7]);

  const ofTerm = await load({});
  expect(ofTerm[0].atMs).toBe(START_MS + untilMs);
  expect(gapsIn(ofTerm)).toEqual([]);
  const past = await load({ periodMs: 10_000, untilMs: START_MS + 30_000 });
  expect(past[0].atMs).toBe(START_MS + 20_000);
  expect(past.at(-1)).toMatchObject({ waitingTasks: 3, untilMs: START_MS + 30_000 });
  expect(await load({ periodMs: 10_000, untilMs: START_MS + killedAtMs + 30_000 })).toEqual([]);

  const { spans, projects } = await ask('shares.history', { resource: 'cpu', projects: ['lab', 'idle'] });
  expect(spans.filter((span, at) => at > 0 && span.fromMs > spans[at - 1].untilMs)).toHaveLength(1);
  expect(projects.map(({ waiting }) => [...new Set(waiting)])).toEqual([[3000, 7000], [0]]);
});

it('goes on after its clock has leapt ahead and back', async () => {
  const { world, address, submit, load } = await start();
  await submit(2);
  for (const leapMs of [0, 400 * DAY_MS, 0]) {
    Object.assign(address, { leapMs });
    await world.runFor(40_000);
  }
  const samples = await load({ periodMs: DAY_MS });
  const times = samples.map(({ atMs }) => atMs);
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(times[0]).toBeLessThan(START_MS + 2000);
  expect(gapsIn(samples).map((gap) => gap.map((atMs) => Math.round(atMs / 10_000)))).toEqual([[4, 8]]);
});

it('thins weeks to bounded means, which keep a burst and an outage', async () => {
  const table = new SampleTable();
  const archive = new SampleArchive(
    {
      save: async (_, ...rest) => table.save(...rest),
      read: async (level, range) => table.read(level, range),
      extents: async (kind, stepsMs, nowMs) => stepsMs.map((stepMs) => table.extent({ kind, stepMs }, nowMs)),
    },
    'shares',
    1,
  );
  const nowMs = 21 * DAY_MS;
  for (let fromMs = 0; fromMs < nowMs; fromMs += 10 * MINUTE_MS) {
    if (fromMs >= 5 * DAY_MS && fromMs < 6 * DAY_MS) continue;
    const untilMs = fromMs + 10 * MINUTE_MS;
    // Ten minutes of each hour, and never at its start.
    const series = fromMs % HOUR_MS === 30 * MINUTE_MS ? { burst: [60] } : {};
    await archive.add([{ fromMs, untilMs, coveredMs: untilMs - fromMs, series }], untilMs);
    await archive.thin(untilMs);
  }
  expect(Math.max(...[...table.levels.values()].map(({ length }) => length))).toBe(500);

  const read = (fromMs, untilMs) =>
    archive.read({ fromMs, untilMs }, { series: ['burst'], points: 50, unstored: [], nowMs });
  const all = await read(0, nowMs);
  expect(all).toHaveLength(40);
  expect(new Set(all.map(({ series }) => series.burst[0]))).toEqual(new Set([10]));
  expect([all[0].fromMs, all[9].untilMs, all[10].fromMs, all[39].untilMs]).toEqual([
    0,
    5 * DAY_MS,
    6 * DAY_MS,
    nowMs,
  ]);
  expect((await read(nowMs - HOUR_MS, nowMs)).map(({ series }) => series.burst?.[0] ?? 0)).toEqual([
    0, 0, 0, 60, 0, 0,
  ]);
  expect(await read(5.5 * DAY_MS, 5.6 * DAY_MS)).toEqual([]);
});
