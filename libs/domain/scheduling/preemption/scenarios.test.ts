import { describe, expect, it } from 'vitest';
import { TestPreemption } from '../../testing/test-preemption.js';

const MIN_RUN_MS = 10_000;
const HOUR_MS = 3_600_000;

const withGpus = (nodes: number, each: number): TestPreemption => new TestPreemption().withGpus(nodes, each);

function runFor(test: TestPreemption, hours: number): void {
  for (let hour = 0; hour < hours; hour++) test.evictAfter(HOUR_MS);
}

describe('sharing by preemption', () => {
  it('does not give the room back to a victim whose project then has the lowest share', () => {
    const test = withGpus(1, 4);
    const small = test.add({ project: 'a', preemptible: true, gpu: 4 });
    test.apply({ kind: 'Project', name: 'b', urgentPriority: 10 });
    const urgent = test.add({ project: 'b', preemptible: true, gpu: 4, priority: 10 });
    test.evictAfter();
    runFor(test, 72);
    expect(test.running(small, urgent)).toEqual([0, 1]);
    expect(test.victims).toEqual([`${small} priority`]);
  });

  it.each([
    [0, 0],
    [0, 1],
    [1, 1],
    [1e6, 1e6],
    [1e6, 1],
  ])('never has projects of weights %d and %d evict each other in turn', (first, second) => {
    const test = withGpus(1, 7);
    test.apply({ kind: 'Project', name: 'a', weight: first }, { kind: 'Project', name: 'b', weight: second });
    const a = test.add({ project: 'a', preemptible: true, array: 100 });
    const b = test.add({ project: 'b', preemptible: true, array: 100 });
    runFor(test, 72);
    expect(test.victims.filter((victim) => victim !== `${a} share`)).toEqual([]);
    expect(test.running(a, b)).toEqual([7 - test.victims.length, test.victims.length]);
    expect(test.victims).toHaveLength(second === 0 || first > second ? 0 : first === 0 ? 7 : 3);
  });

  it('keeps the freed room while victims exit at different times, across restarts', () => {
    const test = withGpus(1, 4);
    const sweep = test.add({ preemptible: true, array: 100 });
    const big = test.add({ gpu: 4, priority: 1 });
    test.run(MIN_RUN_MS);
    for (const [at, { id }] of test.attemptsOf(sweep).entries()) {
      expect(test.running(sweep, big)).toEqual([4 - at, 0]);
      test.end(id, { reason: 'STOPPED' });
      test.restart();
      test.restartPlanner();
      expect(test.run(1000)).toBe(0);
      test.wait(0);
    }
    expect(test.running(sweep, big)).toEqual([0, 1]);
    expect(test.victims).toHaveLength(4);
  });

  it('checks the rule on the final set, once needless victims are spared', () => {
    const test = withGpus(1, 8);
    test.apply(
      { kind: 'Project', name: 'a', guarantee: { gpu: 4 } },
      { kind: 'Project', name: 'b', guarantee: { gpu: 4 } },
    );
    const large = test.add({ project: 'a', gpu: 4 });
    test.add({ project: 'c', gpu: 3, atMostOnce: true });
    // The cheapest victim would not be enough, and without it the guarantee would protect the other.
    const small = test.add({ project: 'a', preemptible: true });
    const claim = test.add({ project: 'b', gpu: 4 });
    test.evictAfter();
    expect(test.victims).toEqual([`${large} guarantee`]);
    expect(test.running(small, claim)).toEqual([1, 1]);
  });

  it('reclaims beside a third project that is protected', () => {
    const test = withGpus(2, 4);
    test.apply(
      { kind: 'Project', name: 'owed', guarantee: { gpu: 4 } },
      { kind: 'Project', name: 'third', guarantee: { gpu: 4 } },
    );
    const [borrower, third] = ['borrower', 'third'].map((project) =>
      test.add({ project, gang: 2, strategy: 'STRICT_SPREAD', gpu: 2, preemptible: project === 'third' }),
    ) as [string, string];
    const owed = test.add({ project: 'owed', array: 4 });
    test.evictAfter();
    expect(test.running(borrower, third, owed)).toEqual([0, 2, 4]);
    expect(test.victims).toEqual([`${borrower} guarantee`, `${borrower} guarantee`]);
  });

  it('starts one gang of 6 and then the other, where each project deserves 5 of 10 GPUs', () => {
    const test = withGpus(2, 5);
    test.apply(...['a', 'b'].map((name) => ({ kind: 'Project', name, guarantee: { gpu: 5 } })));
    const [a, b] = ['a', 'b'].map((project) =>
      test.submit({ project, gpu: 1, gang: 6, preemptible: true }),
    ) as [string, string];
    runFor(test, 48);
    expect(test.running(a, b)).toEqual([6, 0]);
    test.finish(a);
    test.run();
    expect(test.running(a, b)).toEqual([0, 6]);
    expect(test.victims).toEqual([]);
  });
});
