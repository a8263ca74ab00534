import fc from 'fast-check';
import { expect, it } from 'vitest';
import { drainNode, removeGroup, undrainNode } from '../cluster/index.js';
import { MIXED_DEMANDS, TestPlanner } from '../testing/index.js';
import { inOneGo, type Sliced } from './index.js';

const STRATEGIES = ['PACK', 'SPREAD', 'STRICT_PACK', 'STRICT_SPREAD'];
const DEMANDS = [...MIXED_DEMANDS, { cpu: 1, resources: { disk: 1 } }];

const pick = <T>(items: Iterable<T>, number: number) => [...items][number % [...items].length];
const living = (rig: TestPlanner, a: number) =>
  pick(
    [...rig.cluster.nodes.values()].filter(({ life }) => life === 'alive'),
    a,
  )?.name;
function maybe<T>(subject: T | undefined, act: (subject: T) => unknown) {
  if (subject !== undefined) act(subject);
}

type Step = (rig: TestPlanner, a: number, b: number) => unknown;
const join: Step = (rig, a, b) =>
  rig.join(`n${rig.cluster.position}`, {
    cpu: 2 + (a % 4),
    labels: { zone: pick('ab', b)! },
    maxTasks: 2 + (b % 3),
    gpus: a % 3 ? ['H100', 'H100'] : undefined,
    custom: { disk: (b % 5) * 1000 },
  });
const end: Step = (rig, a, b) =>
  maybe(pick(rig.cluster.attempts.values(), a), (it) =>
    rig.end(it.id, pick([{ exitCode: 0 }, { reason: 'OOM' }, { reason: 'STOPPED' }] as const, b)),
  );

const STEPS: Step[] = [
  join,
  join,
  end,
  end,
  end,
  (rig, a) => maybe(living(rig, a), (node) => rig.lose(node)),
  (rig, a, b) => rig.submit({ ...pick(DEMANDS, a), array: 1 + (b % 5), priority: b % 2 }),
  (rig, a, b) => rig.submit({ ...pick(DEMANDS, a), gang: 1 + (b % 3), strategy: pick(STRATEGIES, b) }),
  (rig, a, b) =>
    rig.createGroup({
      name: `g${rig.cluster.position}`,
      strategy: pick(STRATEGIES, a),
      bundles: [pick(DEMANDS, a)!, pick(DEMANDS, b)!],
    }),
  (rig, a, b) =>
    maybe(pick(rig.cluster.groups.values(), a), ({ name, bundles }) =>
      rig.submit({
        group: name,
        cpu: 0.5,
        gpu: bundles[0]!.demand.gpu ? 0.25 : 0,
        ...(b % 2 ? { gang: 2 } : { array: 5 }),
      }),
    ),
  (rig, a) =>
    maybe(pick(rig.cluster.groups.values(), a), (group) => rig.decide((it) => removeGroup(it, group))),
  (rig, a) => maybe(pick(rig.cluster.jobs.values(), a), (job) => rig.cancel(job.id)),
  (rig, a) =>
    maybe(living(rig, a), (node) => rig.decide((it) => drainNode(it, { node, reason: 'maintenance' }))),
  (rig, a) => maybe(living(rig, a), (node) => rig.decide((it) => undrainNode(it, node))),
];

const small = fc.nat(419);
const histories = fc.array(fc.tuple(fc.nat(STEPS.length - 1), small, small, fc.boolean()), {
  minLength: 40,
  maxLength: 80,
});
const waiting = ({ cluster }: TestPlanner) => [...cluster.jobs.keys(), ...cluster.groups.keys()];

it.each([
  ['without holds', Infinity],
  ['with holds', 5000],
])('proposes only what gcs accepts, comes to rest and leaves nothing that fits, %s', (_, holdAfterMs) => {
  const property = fc.property(histories, (history) => {
    const rig = new TestPlanner({ holdAfterMs });
    for (const [step, a, b, plans] of history) {
      STEPS[step]!(rig, a, b);
      if (!plans) continue;
      rig.run(pick([1000, 1000, 40_000], a));
      for (const name of waiting(rig)) {
        const { prospect, summary } = rig.why(name);
        if (prospect === 'fits') expect(summary).toBe('nothing of it is waiting');
      }
    }
    rig.run(1000);
    for (let rounds = 0; rounds < 20 && rig.nextAtMs < Infinity; rounds++) rig.run(rig.nextAtMs - rig.nowMs);
    expect(rig.nextAtMs).toBe(Infinity);
    if (holdAfterMs < Infinity) return;
    rig.restartPlanner();
    expect(rig.run()).toBe(0);
  });
  fc.assert(property, { seed: 7, numRuns: 40, endOnFailure: true });
});

it('finishes answers that were begun in an earlier state, and places the same as without them', () => {
  const property = fc.property(histories, (history) => {
    const [asked, unasked] = [new TestPlanner({ holdAfterMs: 5000 }), new TestPlanner({ holdAfterMs: 5000 })];
    let answers: Sliced<unknown>[] = [];
    for (const [step, a, b] of history) {
      for (const rig of [asked, unasked]) {
        STEPS[step]!(rig, a, b);
        rig.run(pick([1000, 1000, 40_000], a));
      }
      const { planner, cluster, nowMs } = asked;
      maybe(pick(waiting(asked), b), (name) =>
        answers.push(planner.explain({ kind: cluster.jobs.has(name) ? 'job' : 'group', name }, nowMs)),
      );
      if (a % 4 === 0) answers.push(planner.waitReasons([...cluster.jobs.keys()], nowMs));
      answers = answers.filter((answer) => !answer.next().done);
    }
    for (const answer of answers) inOneGo(answer);
    expect(asked.all('attempt.placed')).toEqual(unasked.all('attempt.placed'));
  });
  fc.assert(property, { seed: 8, numRuns: 8, endOnFailure: true });
});

it('tells of work that was placed during its answer as it then is', () => {
  const rig = new TestPlanner();
  rig.join('a', { cpu: 1 });
  const [first, second] = [rig.submit(), rig.submit()];
  rig.run();
  const answer = rig.planner.explain({ kind: 'job', name: second }, rig.nowMs);
  answer.next();
  rig.finish(first);
  rig.run();
  expect(inOneGo(answer).summary).toBe('nothing of it is waiting');
});
