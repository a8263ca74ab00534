import { BerthError, commands, entitiesOf, eventData, GPU_DRIVER, parse } from '#contracts';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { inOneGo } from '../scheduling/index.js';
import { audit, liveStateOf, TestLedger, TestPlanner } from '../testing/index.js';
import * as domain from './index.js';
import { emptyCluster, evolve, restoreCluster, Snapshot, snapshotOf } from './index.js';

const pick = (items, n) => [...items][n % Math.max(1, [...items].length)];
const node = (n) => pick('abcd', n);
const join = (ledger, name) =>
  ledger.join(
    name,
    { gpus: ['A100', 'A100'], images: {}, allowsAccounts: name !== 'b', queuesAhead: true },
    { active: [...(ledger.cluster.nodes.get(name)?.attempts ?? [])].map(({ id }) => id) },
  );

const named = (name) => ({ apiVersion: 'resource.k8s.io/v1', metadata: { name } });
const pool = { name: 'p', generation: 0, resourceSliceCount: 1 };
const OBJECTS = [
  { kind: 'NodeType', name: 'x', provider: 'cloud', resources: { cpu: 4, memory: '32Gi' }, max: 2 },
  { ...named('x'), kind: 'DeviceClass', spec: {} },
  {
    ...named('x'),
    kind: 'ResourceSlice',
    spec: { driver: 'x.io', pool, allNodes: true, devices: [{ name: 'd' }] },
  },
  {
    ...named('x'),
    kind: 'ResourceClaim',
    spec: { devices: { requests: [{ name: 'r', exactly: { deviceClassName: GPU_DRIVER } }] } },
  },
];
const PROJECTS = [
  { name: 'lab', weight: 2, ownerLimit: { cpu: 6 } },
  { name: 'default', parent: 'lab', limit: { cpu: 10, gpuModels: { A100: 3 } } },
  { name: 'default', weight: 0, defaultTimeout: '1h' },
  { name: 'vision', parent: 'default', urgentPriority: 50 },
  { name: 'vision', parent: 'lab', guarantee: { gpu: 1 } },
];
const JOBS = [
  { project: 'vision', array: 2, preemptible: true, timeout: 2 },
  {},
  { array: 6 },
  { array: 4, gpu: 0.5 },
  { gang: 2 },
  { gang: 2, image: 'localhost/app', endsWithLeader: true },
  { group: 'g0', array: 2 },
  { atMostOnce: true, retries: 0 },
  { claims: ['x'] },
  { array: '1-11:2', maxRunning: 2, maxFailures: 2 },
];
const ANN = { name: 'ann', role: 'administrator', account: 'ann', digest: 'of ann' };
const stored = { digest: 'a'.repeat(64), files: 1, bytes: 10 };
const ENDINGS = [
  { exitCode: 0, outputBytes: 5 },
  { exitCode: 1, results: { stored } },
  { exitCode: 1, results: { kept: { path: '/kept', forMs: 1000, cause: 'too large' } } },
  { reason: 'OOM' },
  { reason: 'STOPPED', results: { stored } },
  { reason: 'LOST' },
];

/** Work within a guarantee takes the whole of one node from all that may be preempted there. */
function reclaim(ledger, n) {
  const { nodes, jobs, groups } = ledger.cluster;
  const { name, attempts, bundles } = nodes.get(node(n));
  ledger.apply({ kind: 'Project', name: 'owed', guarantee: { cpu: 100 } });
  ledger.wait(domain.DEFAULT_RULES.minRunMs);
  const victims = [
    ...[...new Set([...bundles].map(({ group }) => group))].map(({ name, id }) => ({ group: name, id })),
    ...[...attempts]
      .filter(({ job, placed, bundle, released }) => !bundle && !released && !(job.spec.gang && placed.task))
      .map(({ id }) => ({ attempt: id })),
  ];
  const placements = [0, 1].map((bundle) => ({ node: name, bundle }));
  if (n % 3 === 0) {
    const request = { name: `owed${ledger.events.length}`, bundles: [{ cpu: 2, count: 2 }] };
    ledger.decide((context) =>
      domain.createGroup(context, 'owed', parse(commands['group.create'].input, request)),
    );
    const work = { kind: 'group', group: request.name, id: groups.get(request.name).id, placements };
    return ledger.propose({ kind: 'preempt', work, victims });
  }
  const job = ledger.submit({ project: 'owed', ...(n % 3 === 1 ? { gang: 2, cpu: 2 } : { cpu: 4 }) });
  const work = { kind: 'tasks', job, task: 0, placements: placements.slice(0, jobs.get(job).spec.tasks) };
  ledger.propose({ kind: 'preempt', work, victims });
}

const moves = [
  ...Array(2).fill((ledger, n) => join(ledger, node(n))),
  (ledger, n) => ledger.cluster.nodes.get(node(n))?.life === 'alive' && ledger.lose(node(n)),
  (ledger, n) => ledger.cluster.nodes.get(node(n))?.life === 'alive' && ledger.cutOff(node(n)),
  (ledger, n) => ledger.drain(node(n), { deadline: n % 5 }),
  (ledger, n) => ledger.drain(node(n), { atMs: ledger.nowMs + n * 200, deadline: n % 5 }),
  (ledger, n) => ledger.decide((context) => domain.undrainNode(context, node(n))),
  (ledger) => ledger.decide((context) => domain.retireNode(context, 'd')),
  (ledger, n) => ledger.wait(n * 50),
  (ledger, n) => ledger.apply(pick(OBJECTS, n)),
  (ledger, n) =>
    ledger.decide((context) =>
      domain.deleteObject(context, { kind: pick(OBJECTS, n).kind, name: 'x' }, 'default'),
    ),
  (ledger, n) =>
    ledger.decide((context) =>
      domain.recordRules(context, { ...domain.DEFAULT_RULES, yieldAfterMs: n, usageHalfLifeMs: 1 + 100 * n }),
    ),
  ...Array(2).fill((ledger, n) => ledger.apply({ kind: 'Project', ...pick(PROJECTS, n) })),
  (ledger, n) =>
    ledger.decide((context) =>
      domain.deleteObject(context, { kind: 'Project', name: pick(PROJECTS, n).name }, 'default'),
    ),
  ...Array(2).fill(reclaim),
  (ledger, n) => {
    for (const { id } of [...ledger.cluster.victims])
      if (ledger.cluster.attempts.has(id)) ledger.end(id, pick(ENDINGS, n));
    ledger.wait(0);
  },
  (ledger) => ledger.decide(domain.startTimeline),
  (ledger, n) =>
    ledger.decide(({ cluster }) =>
      domain.bindToken(domain.tokenNamed(cluster, 'ann'), pick(['ann', 'ann2', undefined], n)),
    ),
  ...Array(3).fill((ledger, n) => ledger.submit({ memory: '1Gi', retries: n % 2, ...pick(JOBS, n) })),
  (ledger, n) =>
    ledger.createGroup({
      name: `g${n % 2}`,
      strategy: 'SPREAD',
      bundles: [{ cpu: 1, memory: '2Gi', gpu: n % 2, count: 3 }],
    }),
  (ledger, n, { group }) =>
    group && n % 3 === 0 && ledger.decide((context) => domain.removeGroup(context, group)),
  (ledger, n) => {
    for (const name of n % 2 ? [] : ['g0', 'g1'].filter((it) => !ledger.cluster.groups.has(it)))
      ledger.createGroup({ name, strategy: 'SPREAD', bundles: [{ cpu: 1, count: 3 }] });
    ledger.run();
    const [older, younger] = ledger.cluster.groups.values();
    if (younger?.state !== 'CREATED' || older.state !== 'CREATED') return;
    for (const { bundles } of [older, younger]) if (bundles[0].node) ledger.lose(bundles[0].node.name);
    ledger.wait(60_000);
    ledger.propose({ kind: 'yield', group: younger.name, id: younger.id, to: older.name });
  },
  (ledger, n, { job }) => job && n % 3 === 0 && ledger.cancel(job.id),
  ...Array(2).fill((ledger, n, { job }) => {
    const condition = pick(['after', 'afterAny', 'afterFailed', 'afterEach', 'afterEach'], n);
    if (job)
      ledger.submit({ [condition]: job.id, array: job.spec.indexes ?? job.spec.tasks, hold: n % 7 === 0 });
  }),
  (ledger, n, { job }) => job && ledger.cancel(job.id, { tasks: pick(job.tasks.all, n) }),
  (ledger, n, { job }) =>
    job &&
    ledger.update(job.id, pick([{ priority: n }, { memory: '2Gi' }, { maxRunning: n % 3, timeout: n }], n)),
  (ledger, n, { job }) =>
    job && ledger.decide(() => (job.held || n % 3 ? domain.releaseJob(job) : domain.holdJob(job))),
  (ledger, _, { attempt }) =>
    attempt && ledger.decide(() => domain.signalJob(attempt.job, { signal: 'USR1' })),
  (ledger, _, { attempt }) => attempt && ledger.decide((context) => domain.requeueJob(context, attempt.job)),
  ...Array(4).fill((ledger) => ledger.run()),
  ...Array(3).fill((ledger, _, { attempt }) => {
    for (const { id } of [...(attempt?.job.attempts ?? [])]) {
      ledger.report({ kind: 'resolved', attempt: id, digest: `sha256:${stored.digest}` });
      ledger.report({ kind: 'admitted', attempt: id, port: 5000 });
      ledger.report({ kind: 'started', attempt: id, startedAtMs: ledger.nowMs });
    }
  }),
  (ledger, n) => {
    if (n % 4 === 0) ledger.place(ledger.submit({ image: 'localhost/app', cpu: 0 }), node(n));
    for (const attempt of ledger.cluster.attempts.keys()) ledger.report({ kind: 'pulling', attempt });
  },
  (ledger, _, { attempt }) => attempt && ledger.release(attempt.id),
  (ledger, n) => {
    const job = ledger.submit({ array: 4, cpu: 0 });
    ledger.place(job, node(n));
    ledger.propose({ kind: 'queue', job, node: node(n), tasks: [1, 2] });
    if (n % 2) ledger.propose({ kind: 'recall', job, node: node(n) });
  },
  (ledger, _, { attempt }) =>
    attempt &&
    ledger.decide((context) =>
      domain.openTunnel(context, attempt.job, { task: attempt.placed.task, kind: 'exec' }),
    ),
  ...Array(5).fill((ledger, n, { attempt }) => attempt && ledger.end(attempt.id, pick(ENDINGS, n))),
  (ledger, n, { attempt }) =>
    attempt &&
    ledger.report({
      kind: 'declined',
      attempt: attempt.id,
      reason: 'load',
      idle: n % 2 === 0,
      neededBytes: 2 ** 30,
    }),
  (ledger, n) => ledger.say(node(n), { kind: 'health', problem: n % 3 === 0 ? 'no disk' : undefined }),
  (ledger, n) => {
    for (let count = 0; n % 3 === 0 && count < 3; count++) {
      const job = ledger.submit({ cpu: 0 });
      ledger.end(ledger.place(job, 'a')[0], { reason: 'START_FAILED' });
      if (ledger.cluster.jobs.has(job)) ledger.start(job, 'b');
    }
    // Long enough for the quarantine and the exclusions to run out.
    if (n % 6 === 0) ledger.wait(600_000);
  },
  (ledger, n) =>
    ledger.say(node(n), { kind: 'keepalive', view: { version: 2, holding: 0, freeBytes: n * 2 ** 24 } }),
];

const STEPS = fc.array(fc.tuple(fc.nat(moves.length - 1), fc.nat(99)), { minLength: 100, maxLength: 160 });

function play(steps) {
  const ledger = new TestPlanner();
  for (const name of 'abcd') join(ledger, name);
  ledger.decide((context) => domain.createToken(context, ANN));
  for (const [move, n] of steps) {
    const { jobs, groups, attempts } = ledger.cluster;
    ledger.actor = pick(['ann', 'bob'], n >> 2);
    try {
      moves[move](ledger, n, {
        job: pick(jobs.values(), n),
        group: pick(groups.values(), n),
        attempt: pick(attempts.values(), n),
      });
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
    }
  }
  return ledger;
}

function replay(cluster, events) {
  for (const event of structuredClone(events)) evolve(cluster, event);
  return cluster;
}

function freeze(value) {
  if (typeof value === 'object' && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(freeze);
}

/** None may change an object that a snapshot shares with the state, or a job that its event does not name. */
function checkEvolvers(events) {
  const cluster = emptyCluster();
  for (const event of structuredClone(events)) {
    if (event.position % 8 > 0) {
      evolve(cluster, event);
      continue;
    }
    const [chunks, snapshot] = [snapshotOf(cluster), new Snapshot(cluster)];
    snapshot.beforeEvent(event);
    freeze([snapshot.rows, ...snapshot.keptJobs.values()]);
    evolve(cluster, event);
    expect([...snapshot.chunks()].join(), event.type).toBe(chunks.join());
  }
}

it('restores the live state at any position, and goes on from there to the state of the writer', () => {
  const seen = new Set();
  const property = fc.property(STEPS, fc.array(fc.nat(), { minLength: 3, maxLength: 3 }), (steps, cuts) => {
    const { cluster, events } = play(steps);
    for (const { type, data } of events) {
      eventData[type].parse(data);
      seen.add(type);
    }
    expect(audit(events).violations).toEqual([]);
    checkEvolvers(events);
    for (const cut of cuts.map((at) => at % events.length)) {
      const live = replay(emptyCluster(), events.slice(0, cut));
      const restored = restoreCluster(snapshotOf(live));
      expect(liveStateOf(restored)).toEqual(liveStateOf(live));
      expect(liveStateOf(replay(restored, events.slice(cut)))).toEqual(liveStateOf(cluster));
      const [chunks, unwritten] = [snapshotOf(live), new Snapshot(live)];
      for (const event of structuredClone(events.slice(cut))) {
        unwritten.beforeEvent(event);
        evolve(live, event);
      }
      expect([...unwritten.chunks()]).toEqual(chunks);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 40, endOnFailure: true });
  // A new event needs a move here, or nothing shows that its effect is stored.
  expect(Object.keys(eventData).filter((type) => !seen.has(type))).toEqual([]);
});

/** As gcs makes one, from chunks of one row each, so that a row which the filter misses is missed. */
function excerptOf(focus, snapshot, events, whole) {
  const chunks = snapshot.flatMap((chunk) => JSON.parse(chunk)).map((row) => JSON.stringify([row]));
  const excerpt = new domain.Excerpt(focus, (name) => whole.nodes.get(name)?.offer);
  for (;;) {
    const { names } = excerpt;
    const mayHold = domain.chunkFilterFor(names);
    const steps = [
      ...chunks.flatMap((chunk, index) => (mayHold(chunk) ? domain.stepsOfChunk(chunk, index) : [])),
      ...events
        .filter(
          (event) =>
            domain.CLUSTER_EVENTS.includes(event.type) || entitiesOf(event).some((it) => names.includes(it)),
        )
        .map(domain.stepOfEvent),
    ];
    const cluster = inOneGo(excerpt.build(steps, whole.position));
    if (cluster) return cluster;
  }
}

const DESCRIPTIONS = {
  nodes: (cluster, node) => {
    const { holders, ...rest } = domain.describeNode(cluster, node);
    return { ...rest, holders: holders.map(({ jobName, ...holder }) => holder) };
  },
  jobs: (_, job) => [
    domain.summarizeJob(job),
    job.spec,
    [...job.attempts].map(domain.summarizeAttempt),
    domain.pickLiveTasks(job, { from: 0, limit: 100 }),
    domain.tellWaits(job, () => true),
  ],
  groups: (_, group) => domain.describeGroup(group),
};

it('tells each job, node and group by an excerpt, and the map by the outline, as the whole state does', () => {
  const property = fc.property(STEPS, fc.nat(), (steps, cut) => {
    const { events } = play(steps);
    const [whole, outline] = [emptyCluster(), new domain.Outline()];
    const start = cut % (events.length >> 1);
    let snapshot = [];
    for (const event of structuredClone(events)) {
      const changes = domain.watchOutline(whole, event);
      evolve(whole, event);
      for (const change of changes()) outline.apply(change);
      expect(
        [outline.nodes, outline.load, [...outline.runningJobs].sort(), [...outline.groups.keys()]],
        event.type,
      ).toEqual([
        new Map(Array.from(whole.nodes, ([name, node]) => [name, domain.useOf(whole, node)])),
        domain.loadOf(whole),
        [...whole.jobs.values()]
          .flatMap((job) => (domain.jobStateOf(job) === 'RUNNING' ? job.id : []))
          .sort(),
        [...whole.groups.keys()],
      ]);
      if (event.position === start) snapshot = snapshotOf(whole);
      if (event.position < start || event.position % 3 > 0) continue;
      const kind = pick(['nodes', 'jobs', 'groups'], event.position / 3);
      const name = pick(whole[kind].keys(), cut + event.position * 7) ?? 'none';
      const excerpt = excerptOf(
        { [kind]: [name], related: true },
        snapshot,
        events.slice(start, event.position),
        whole,
      );
      const [ours, theirs] = [excerpt, whole].map(
        (it) => it[kind].has(name) && DESCRIPTIONS[kind](it, it[kind].get(name)),
      );
      expect(ours, `${name} after ${event.type}`).toEqual(theirs);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 8, endOnFailure: true });
});

it('shows a field that a snapshot forgets as a difference', () => {
  const ledger = new TestLedger();
  Object.assign(ledger.cluster.jobs.get(ledger.submit()), { heldAtMs: 1 });
  expect(liveStateOf(restoreCluster(snapshotOf(ledger.cluster)))).not.toEqual(liveStateOf(ledger.cluster));
});

it('keeps every chunk within a message, however scattered the outcomes of an array', () => {
  const ledger = new TestLedger();
  const { tasks } = ledger.cluster.jobs.get(ledger.submit({ array: 200_000 }));
  for (let task = 0; task < 199_999; task++) {
    tasks.start(task);
    tasks.settle(task, { outcome: task % 2 ? 'FAILED' : 'SUCCEEDED' }, true);
  }
  const chunks = snapshotOf(ledger.cluster);
  expect(Math.max(...chunks.map(({ length }) => length))).toBeLessThan(500_000);
  const [restored] = restoreCluster(chunks).jobs.values();
  expect(restored.tasks.counts()).toEqual(tasks.counts());
  expect([199_997, 199_998, 199_999].map((task) => restored.tasks.stateOf(task))).toEqual([
    'failed',
    'succeeded',
    'waiting',
  ]);
});

it('refuses a snapshot of another version', () => {
  expect(() => restoreCluster(['[["head",1,7,"l1-t"]]'])).toThrow(/the snapshot has version 1, not \d+/);
});
