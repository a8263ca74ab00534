import { BerthError, eventData } from '#contracts';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { emptyCluster } from './cluster.js';
import { evolve } from './evolve.js';
import { removeGroup } from './groups/remove.js';
import { cancelJob } from './jobs/cancel.js';
import { undrainNode } from './nodes/drain.js';
import { Scenario } from './scenario.js';
import { restoreCluster, snapshotOf } from './snapshot.js';

const pick = (items, n) => [...items][n % Math.max(1, [...items].length)];
const node = (n) => pick('abc', n);

const moves = [
  (s, n) =>
    s.join(node(n), {}, { active: [...(s.cluster.nodes.get(node(n))?.attempts ?? [])].map(({ id }) => id) }),
  (s, n) => s.cluster.nodes.get(node(n))?.life === 'alive' && s.kill(node(n)),
  (s, n) => s.drain(node(n), { deadline: n % 5 }),
  (s, n) => s.run((context) => undrainNode(context, node(n))),
  (s, n) => s.wait(n * 50),
  (s, n) =>
    s.submit({ memory: '1Gi', retries: 1, ...pick([{}, { array: 3 }, { gang: 2 }, { group: 'g0' }], n) }),
  (s, n) => s.createGroup({ name: `g${n % 2}`, bundles: [{ cpu: 1, memory: '2Gi', count: 2 }] }),
  (s, n, { group }) =>
    group && s.placeGroup(group.name, ...group.bundles.filter((it) => !it.node).map((_, at) => node(n + at))),
  (s, n, { group }) => group && n % 3 === 0 && s.run((context) => removeGroup(context, group)),
  (s, n, { job }) => job && n % 3 === 0 && s.run((context) => cancelJob(context, job, 'requested')),
  ...['place', 'start', 'start', 'start'].map(
    (how) =>
      (s, n, { job }) =>
        job &&
        s[how](job.id, ...(job.spec.gang ? [node(n), node(n + 1)] : [{ node: node(n), bundle: n % 2 }])),
  ),
  ...Array(3).fill(
    (s, n, { attempt }) =>
      attempt &&
      s.end(attempt.id, { reason: pick(['EXITED', 'EXITED', 'OOM', 'STOPPED', 'LOST'], n), exitCode: n % 2 }),
  ),
  (s, n, { attempt }) =>
    attempt &&
    s.report({
      kind: 'declined',
      attempt: attempt.id,
      reason: 'load',
      idle: n % 2 === 0,
      neededBytes: 2 ** 30,
    }),
  (s, n) => s.say(node(n), { kind: 'keepalive', view: { version: 2, holding: 0, freeBytes: n * 2 ** 24 } }),
];

function play(steps) {
  const s = new Scenario();
  for (const name of 'abc') s.join(name);
  for (const [move, n] of steps) {
    const { jobs, groups, attempts } = s.cluster;
    try {
      moves[move](s, n, {
        job: pick(jobs.values(), n),
        group: pick(groups.values(), n),
        attempt: pick(attempts.values(), n),
      });
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
    }
  }
  return s;
}

function replay(cluster, events) {
  for (const event of structuredClone(events)) evolve(cluster, event);
  return cluster;
}

/** What a snapshot stores, and what is derived from it. */
function whole(cluster) {
  const names = (items) => [...items].map((it) => it.id ?? it.name ?? `${it.group.name}/${it.index}`).sort();
  return {
    stored: snapshotOf(cluster),
    nodes: [...cluster.nodes.values()].map((it) => [it.used, names(it.attempts), names(it.bundles)]),
    groups: [...cluster.groups.values()].map((it) => [names(it.jobs), it.bundles.map(({ used }) => used)]),
    indexes: [cluster.backlog.totalBytes, names(cluster.admitting), names(cluster.expiring)],
  };
}

it('gives, from a snapshot and the tail, the state of a full replay and of the writer', () => {
  const steps = fc.array(fc.tuple(fc.nat(moves.length - 1), fc.nat(99)), { minLength: 60, maxLength: 120 });
  const property = fc.property(steps, fc.nat(), (steps, at) => {
    const { cluster, events } = play(steps);
    for (const { type, data } of events) eventData[type].parse(data);
    const cut = at % events.length;
    const restored = restoreCluster(snapshotOf(replay(emptyCluster(), events.slice(0, cut))));
    const replayed = whole(replay(emptyCluster(), events));
    expect(whole(replay(restored, events.slice(cut)))).toEqual(replayed);
    expect(whole(cluster)).toEqual(replayed);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});
