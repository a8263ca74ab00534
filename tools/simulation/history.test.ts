import { describe, expect, it } from 'vitest';
import { GENESIS, HoldingTracker, parseEvent, entitiesOf, USAGE_KEYS, UsageSums } from '#contracts';
import { createToken, emptyCluster, evolve, restoreCluster, timeOf } from '#domain/cluster';
import { reportState } from '#domain/replay';
import { BusyLedger } from '#domain/testing';
import { chain, eventText, sha256Hex } from '#runtime';
import { recordsOf } from '../../apps/gcs/core/index.js';
import { ADMIN_TOKEN } from './cluster/settings.js';
import { Services } from './cluster/services.js';
import { Process } from './world/process.js';
import { Random } from './world/random.js';
import { START_MS, World } from './world/world.js';

const DAY_MS = 86_400_000;
const READER = 'reader-token';
const READS = ['project-1', 'project-3'];

/** About six weeks up to the simulation's start, in which the clock is set back twice. Work is still running. */
function pastOf(seed: number, steps: number) {
  const ledger = new BusyLedger({ nodes: 10, stepMs: (40 * DAY_MS) / steps, largestArray: 100, seed });
  ledger.nowMs = START_MS - 42 * DAY_MS;
  const grant = { name: 'reader', role: 'reader', projects: READS, digest: sha256Hex(READER) };
  ledger.decide((context) => createToken(context, grant));
  ledger.open();
  for (let step = 1; step <= steps; step++) {
    ledger.step();
    if (step % Math.floor(0.4 * steps) === 0) ledger.nowMs -= 2 * DAY_MS;
  }
  return ledger.take();
}

/** A gcs on a database that has the events, and neither an index nor a snapshot that it can use. */
async function start(past, sectionEvents = 1500) {
  const world = new World(1);
  const services = new Services(world);
  const { ledger } = services;
  const write = (events) => {
    const [cluster, records] = [emptyCluster(), []];
    let last = GENESIS;
    const entries = structuredClone(events).map((event) => {
      records.push(...recordsOf(cluster, event));
      last = chain(last, eventText(event));
      evolve(cluster, event);
      return last;
    });
    ledger.tables.entries = [];
    ledger.tables.append(ledger.tables.head, { entries, records, replies: [] });
  };
  write(past);
  if (past.length > 0)
    ledger.tables.saveSnapshot(ledger.tables.entries[99], ['[["head",1]]'], 'an earlier format');
  let process, gcs;
  const boot = async (settings = {}) => {
    process?.kill();
    process = new Process(world, { name: 'gcs', skewMs: 0 });
    gcs = services.gcs(process, (handle) => handle, { sectionEvents, ...settings });
    while (!gcs.leading) await world.runFor(1);
  };
  const send = (name, input, token = ADMIN_TOKEN) => world.finish(gcs.handle(name, { token, input }));
  const ask = async (name, input, token) => {
    const reply = await send(name, input, token);
    if (!reply.ok) throw new Error(reply.error.message);
    return reply.result;
  };
  const usage = async (query, token) => {
    const sums = new UsageSums(query);
    let after;
    do {
      const page = await ask('usage.sums', { query, after }, token);
      for (const row of page.rows) sums.merge(query.by, row);
      after = page.next;
    } while (after);
    return sums.totals();
  };
  const events = () => ledger.tables.entries.map(parseEvent);
  await boot();
  return { world, ledger, write, boot, send, ask, usage, events };
}

function holdingsOf(events) {
  const holdings = [];
  const tracker = new HoldingTracker((holding) => holdings.push(holding));
  for (const event of events) tracker.see(event, timeOf(event));
  return [...holdings, ...tracker.live(START_MS)];
}

function replayed(holdings, query, projects) {
  const sums = new UsageSums(query);
  for (const holding of holdings) if (projects?.includes(holding.terms.project) ?? true) sums.add(holding);
  return sums.totals();
}

const PAST = pastOf(1, 2200);
const HOLDINGS = holdingsOf(PAST);
/** What is still held counts until gcs's present, so periods end before that. */
const toMs = START_MS;

describe('usage', () => {
  it("is that of a replay, for any keys and period, and only of the caller's projects", async () => {
    const { usage } = await start(PAST);
    const random = new Random(1);
    const edges = HOLDINGS.flatMap(({ startMs, endMs }) => [startMs, endMs]).filter((ms) => ms < toMs);
    for (let round = 0; round < 36; round++) {
      const [fromMs, untilMs] = [random.pick(edges), random.pick(edges) + 1].sort((a, b) => a - b);
      const query = {
        by: USAGE_KEYS.filter(() => random.chance(0.2)),
        ...(random.chance(0.7) && fromMs < untilMs ? { fromMs, toMs: untilMs } : { toMs }),
        project: random.chance(0.2) ? 'project-1' : undefined,
        owner: random.chance(0.2) ? 'project-1-user-0' : undefined,
      };
      const [token, projects] = round % 3 ? [ADMIN_TOKEN] : [READER, READS];
      expect(await usage(query, token), JSON.stringify(query)).toEqual(replayed(HOLDINGS, query, projects));
    }
  });

  it.each([
    ['a stored section', 6500],
    ['the open section', 100_000],
  ])('takes several pages for the rows of %s', async (_, sectionEvents) => {
    const { world, ask, usage } = await start(PAST, sectionEvents);
    await world.runFor(500);
    const query = { by: [...USAGE_KEYS], toMs };
    expect((await ask('usage.sums', { query })).next.split).toBeDefined();
    expect(await usage(query)).toEqual(replayed(HOLDINGS, query));
  });

  it('goes on from its checkpoint under the next leader, and starts anew on another ledger or layout', async () => {
    const { ledger, write, boot, usage } = await start(PAST);
    const query = { by: ['project', 'name', 'group'], toMs };
    await usage(query);
    const first = ledger.tables.readPart({ key: 'header', position: 1500 });
    await boot();
    expect(await usage(query)).toEqual(replayed(HOLDINGS, query));
    expect(ledger.tables.readPart({ key: 'header', position: 1500 })).toBe(first);

    await boot({ sectionEvents: 1000 });
    expect(await usage(query)).toEqual(replayed(HOLDINGS, query));

    const other = pastOf(2, 500);
    write(other);
    ledger.tables.snapshots = [];
    await boot({ sectionEvents: 1000 });
    expect(await usage(query)).toEqual(replayed(holdingsOf(other), query));
  });

  it('refuses a project that the caller does not see, and a cursor that is not its own', async () => {
    const { send, ledger } = await start(PAST.slice(0, 200));
    const { position, hash } = ledger.tables.entries[9];
    for (const [input, code] of [
      [{ query: { by: [], project: 'project-2' } }, 'forbidden'],
      [{ query: { by: [] }, after: { position, hash } }, 'invalid'],
      [{ query: { by: [] }, after: { position: 11, hash } }, 'diverged'],
    ])
      expect(await send('usage.sums', input, READER)).toMatchObject({ error: { code } });
  });
});

it('lists the same events through the index as without it, also while that lags', async () => {
  const { ask, send, events } = await start(PAST);
  const random = new Random(1);
  const all = events();
  for (let round = 0; round < 24; round++) {
    const types =
      round % 3
        ? [random.pick([random.pick(PAST).type, 'group.removed', 'rules.changed']), 'node.draining']
        : undefined;
    const about =
      round % 3 === 1 ? undefined : (random.pick(entitiesOf(random.pick(PAST)).filter(Boolean)) ?? 'spare');
    const token = about === undefined && round % 2 ? READER : ADMIN_TOKEN;
    const from = random.chance(0.5) ? 0 : random.between(0, PAST.length);
    const listed = [];
    for (let next = { position: from }; next.position < PAST.length;) {
      const page = await ask('events.list', { after: next.position, hash: next.hash, types, about }, token);
      listed.push(...page.entries.map(({ position }) => position));
      ({ next } = page);
    }
    const expected = all
      .slice(from, PAST.length)
      .filter(
        (event) => (types?.includes(event.type) ?? true) && (!about || entitiesOf(event).includes(about)),
      )
      .filter(({ data }) => token === ADMIN_TOKEN || READS.includes(data.project));
    expect(listed.filter((position) => position <= PAST.length)).toEqual(
      expected.map(({ position }) => position),
    );
  }
  expect(await send('events.list', { about: 'spare' }, READER)).toMatchObject({
    error: { code: 'forbidden' },
  });
  const stale = { after: 10, hash: 'a'.repeat(64), types: ['job.ended'] };
  expect(await send('events.list', stale)).toMatchObject({ error: { code: 'diverged' } });
});

it('keeps the snapshots that gcs takes anyway, as the ledger grows', async () => {
  const { ledger, boot, ask } = await start([], 100);
  await boot({ snapshotEvery: 32 });
  const taken = new Set();
  for (let count = 0; count < 60; count++) {
    const { job } = await ask('job.submit', { command: ['true'] });
    await ask('job.cancel', { job });
    taken.add(ledger.tables.findSnapshot()?.position);
  }
  const [, first] = taken;
  expect(taken.size).toBeGreaterThan(4);
  expect(ledger.tables.findSnapshot(first + 1)?.position).toBe(first);
});

it('keeps snapshots all along an old ledger, and finds one close before any time', async () => {
  const { world, ledger, ask } = await start(PAST);
  await world.runFor(2000);
  const random = new Random(1);
  const times = Array.from({ length: 6 }, () => timeOf(random.pick(PAST)) - random.between(0, 1));
  const cluster = emptyCluster();
  for (const atMs of times.sort((a, b) => a - b)) {
    const moment = PAST.findIndex((event) => timeOf(event) > atMs);
    const { snapshot = { position: 0, chunks: 0 } } = await ask('snapshot.find', {
      atMost: PAST.length,
      atMs,
    });
    expect(moment - snapshot.position).toSatisfy((tail) => tail >= 0 && tail < 2000);
    for (const event of structuredClone(PAST.slice(cluster.position, snapshot.position)))
      evolve(cluster, event);
    const chunks = Array.from({ length: snapshot.chunks }, (_, at) =>
      ledger.tables.snapshotChunk(snapshot.position, at),
    );
    expect(reportState(restoreCluster(chunks))).toEqual(reportState(cluster));
  }
  expect(cluster.position).toBeGreaterThan(0);
});

describe('the past', () => {
  /** Questions about what is live at the position, about what has ended, and lists of each. */
  function questionsAt(position) {
    const cluster = emptyCluster();
    for (const event of structuredClone(PAST.slice(0, position))) evolve(cluster, event);
    const named = PAST.slice(position - 30, position).flatMap(({ data }) => data.job ?? []);
    const jobs = [...new Set([...named.slice(0, 3), ...[...cluster.jobs.keys()].slice(0, 3)])];
    const { group } = PAST.slice(0, position).findLast(({ type }) => type === 'group.created').data;
    return [
      ...jobs.flatMap((job) =>
        ['job.get', 'job.attempts', 'task.list', 'task.map'].map((name) => [name, { job }]),
      ),
      ['task.list', { job: jobs[0], node: 'node-1', limit: 2 }],
      ['job.describe', { jobs }],
      [
        'why',
        { of: jobs.find((id) => !cluster.jobs.get(id)?.tasks.waitingCount) },
        ({ next, ...told }) => told,
      ],
      ...[undefined, ['RUNNING'], ['PENDING'], ['SUCCEEDED'], ['RUNNING', 'SUCCEEDED']].map((states) => [
        'job.list',
        { states, limit: 7 },
      ]),
      ['job.list', { states: ['RUNNING'], search: 'train-1', projectSearch: 'ECT-1', before: position - 50 }],
      ['node.describe', { nodes: [...cluster.nodes.keys()] }],
      ['node.get', { node: 'spare' }],
      ['node.search', { holder: 'train-2' }],
      ['cluster.map', {}, ({ tiles }) => tiles],
      ['group.list', {}],
      ['group.get', { group }],
      ['group.events', { group }],
    ];
  }

  it('is answered as by a gcs whose ledger ended there, to each role, also by the next leader', async () => {
    const { send, boot, world } = await start(PAST);
    await world.runFor(2000);
    for (const position of [400, 1500, 3333, PAST.length - 40]) {
      const then = await start(PAST.slice(0, position));
      for (const [name, input, part = (result) => result] of questionsAt(position))
        for (const token of [ADMIN_TOKEN, READER]) {
          const replies = [
            await send(name, { ...input, at: position }, token),
            await then.send(name, input, token),
          ];
          const [ours, theirs] = replies.map((reply) => (reply.ok ? part(reply.result) : reply.error.code));
          expect(ours, `${name} ${JSON.stringify(input)} at ${position}`).toEqual(theirs);
        }
      await boot();
    }
  });

  it('has what this term decided, and refuses what was yet to come', async () => {
    const { ask, send, boot } = await start(PAST.slice(0, 1490));
    const loads = new Map();
    let job;
    for (let count = 0; count < 20; count++) {
      const reply = await send('job.submit', { command: ['true'], array: 2 });
      ({ job } = reply.result);
      loads.set(reply.position, (await ask('cluster.map', { at: reply.position })).load.waitingTasks);
    }
    const [[at, waiting]] = loads;
    expect([...loads.values()]).toEqual(Array.from(loads, (_, count) => waiting + 2 * count));
    await boot();
    for (const [position, tasks] of loads)
      expect((await ask('cluster.map', { at: position })).load.waitingTasks).toBe(tasks);
    expect((await send('job.get', { job, at })).error.message).toMatch(/was not submitted until/);
    expect((await send('job.get', { job, at }, READER)).error.message).toMatch(/no job has the id/);
    expect((await send('node.get', { node: 'spare', at: 9999 })).error.message).toMatch(
      /^at: the ledger ends/,
    );
  });

  it('finds the position of a time as an audit does, though the clock was set back', async () => {
    const { ask, send } = await start(PAST);
    const random = new Random(1);
    for (let round = 0; round < 12; round++) {
      const atMs = timeOf(random.pick(PAST.slice(100, -100))) - random.between(0, 1);
      const position = PAST.findIndex((event) => timeOf(event) > atMs);
      expect(await ask('moment.find', { atMs })).toEqual({ position, atMs: timeOf(PAST[position - 1]) });
    }
    expect((await send('moment.find', { atMs: START_MS + DAY_MS })).error.message).toMatch(/in the future/);
    expect((await send('moment.find', { atMs: 1 })).error.message).toMatch(/the ledger begins/);
  });
});
