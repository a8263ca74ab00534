import { beforeEach, describe, expect, it } from 'vitest';
import { DEFAULT_RULES } from '../cluster/index.js';
import { TestPlanner } from '../testing/index.js';

let rig: TestPlanner;
beforeEach(() => {
  rig = new TestPlanner();
});

const join = (...nodes: string[]) => nodes.forEach((node) => rig.join(node));
const stateOf = (group: string) => rig.cluster.groups.get(group)?.state;
function spread(group: string, count: number, cpu = 4) {
  rig.createGroup({ name: group, strategy: 'STRICT_SPREAD', bundles: [{ cpu, count }] });
  rig.run();
  return rig.nodesOf(group) as string[];
}

describe('a group', () => {
  it.each(['PACK', 'SPREAD'])('of 3, 2 and 2 cores is placed on nodes of 4 and 3 under %s', (strategy) => {
    rig.join('big');
    rig.join('small', { cpu: 3 });
    rig.createGroup({ name: 'g', strategy, bundles: [{ cpu: 3 }, { cpu: 2 }, { cpu: 2 }] });
    rig.run();
    expect(rig.nodesOf('g')).toEqual(['small', 'big', 'big']);
  });

  it('leaves the big node to the bundle that is pinned to it', () => {
    rig.join('big', { labels: { size: 'big' } });
    rig.join('small', { cpu: 3 });
    rig.createGroup({
      name: 'g',
      strategy: 'STRICT_SPREAD',
      bundles: [{ cpu: 2 }, { cpu: 1, selector: 'size=big' }],
    });
    rig.run();
    expect(rig.nodesOf('g')).toEqual(['small', 'big']);
  });

  it('is repaired when room appears after a restart, before newer and more urgent work', () => {
    join('a', 'b');
    const [kept, lost] = spread('g', 2);
    rig.lose(lost!);
    const urgent = rig.submit({ priority: 1000 });
    rig.run();
    rig.restartPlanner();
    rig.run();
    expect(stateOf('g')).toBe('RESCHEDULING');
    rig.join('c');
    rig.run();
    expect([rig.nodesOf('g'), rig.nodesOf(urgent)]).toEqual([[kept, 'c'], []]);
  });

  it('gets every lost bundle back when a second node dies during its repair', () => {
    join('a', 'b', 'c');
    const [first, second, kept] = spread('g', 3, 1);
    rig.lose(first!);
    rig.join('d');
    rig.planner.apply(rig.unread.splice(0));
    const plan = rig.planner.plan(rig.nowMs);
    rig.lose(second!);
    expect(rig.proposeAll(plan.proposals)).toEqual([{ index: 0, code: 'not-whole' }]);
    plan.settle([0], rig.nowMs);
    rig.run();
    expect(rig.why('g').summary).toBe(
      'it needs 2 distinct nodes; of 2 nodes, 1 has a bundle of this group already and 1 has room for only a part of it',
    );
    rig.join('e');
    rig.run();
    expect(rig.nodesOf('g').sort()).toEqual([kept, 'd', 'e']);
  });

  it('that cannot be repaired blocks no other work, and lets the planner rest', () => {
    join('a', 'b');
    rig.lose(spread('g', 2, 2)[0]!);
    rig.run(600_000);
    const job = rig.submit({ array: 2 });
    rig.run(1000);
    expect([rig.nodesOf(job).length, rig.nextAtMs]).toEqual([2, Infinity]);
  });

  it('yields to an older one after its deadline, if each holds what the other needs', () => {
    join('a', 'b', 'c', 'd');
    const [older, younger] = [spread('older', 2), spread('younger', 2)];
    rig.lose(older[1]!);
    rig.lose(younger[1]!);
    rig.run();
    expect(rig.run(DEFAULT_RULES.yieldAfterMs - 1)).toBe(0);
    expect(rig.nextAtMs).toBe(rig.nowMs + 1);
    rig.run(1);
    expect([rig.nodesOf('older'), stateOf('younger')]).toEqual([[older[0], younger[0]], 'PENDING']);
  });

  it('yields only if that helps, and no more groups yield than must', () => {
    join('a', 'b', 'c', 'd', 'e', 'f');
    rig.join('huge', { cpu: 16 });
    const lost = [spread('hopeless', 1, 16)[0], ...['g1', 'g2', 'g3'].map((group) => spread(group, 2)[1])];
    for (const node of lost) rig.lose(node!);
    rig.run();
    for (let rounds = 0; rounds < 3; rounds++) rig.run(DEFAULT_RULES.yieldAfterMs);
    expect(['hopeless', 'g1', 'g2', 'g3'].map(stateOf)).toEqual([
      'RESCHEDULING',
      'CREATED',
      'RESCHEDULING',
      'PENDING',
    ]);
  });
});

describe('a hold', () => {
  /** Each second the oldest small task ends, unless it is a lasting one. Gives the seconds until the job runs. */
  function secondsToStart(job: string, small: string, limit = 300) {
    for (let second = 0; second < limit; second++) {
      if (rig.nodesOf(job).length > 0) return second;
      const [oldest] = rig.attemptsOf(small);
      if (oldest) rig.end(oldest.id);
      rig.run(1000);
    }
    return Infinity;
  }
  function busy(options = {}) {
    const small = rig.submit({ array: 10_000, ...options });
    rig.run();
    return small;
  }

  it('lets a gang start while small jobs keep coming, and keeps only what it needs', () => {
    join('a', 'b', 'c');
    const small = busy();
    const gang = rig.submit({ gang: 2, cpu: 3, strategy: 'STRICT_SPREAD' });
    rig.run();
    expect(secondsToStart(gang, small, 29)).toBe(Infinity);
    expect(rig.nodesOf(small)).toHaveLength(12);
    secondsToStart(gang, small, 3);
    expect(rig.why(gang).details).toEqual(['room on 2 nodes is reserved for it as it frees']);
    expect(secondsToStart(gang, small)).toBeLessThan(12);
    expect(rig.nodesOf(small)).toHaveLength(6);
  });

  it('keeps GPUs for a large job', () => {
    rig.join('a', { gpus: ['H100', 'H100', 'H100'] });
    const small = busy({ gpu: 1 });
    const large = rig.submit({ gpu: 2 });
    rig.run();
    expect(secondsToStart(large, small)).toBeLessThan(35);
  });

  it('moves on from a node where a task does not end', () => {
    rig.join('a');
    rig.submit();
    rig.run();
    rig.join('b');
    const small = busy();
    const large = rig.submit({ cpu: 4, selector: 'berth.dev/node in (a,b)' });
    rig.run();
    expect(secondsToStart(large, small)).toBeLessThan(80);
  });

  it('is not named to another project', () => {
    rig.join('a');
    rig.submit({ project: 'other' });
    rig.run();
    rig.createGroup({ name: 'g', bundles: [{ cpu: 4 }] });
    rig.run();
    rig.run(30_000);
    const stranger = rig.submit({ project: 'other' });
    rig.run();
    expect(rig.why(stranger, ['other']).details).toEqual([
      'room on 1 node is reserved for work of another project as it frees',
    ]);
  });

  it('binds equal priority but never higher, and ends with its work', () => {
    rig.join('a');
    const first = rig.submit();
    rig.createGroup({ name: 'g', bundles: [{ cpu: 4 }] });
    rig.run();
    rig.run(30_000);
    const [equal, higher] = [rig.submit(), rig.submit({ priority: 1 })];
    rig.run();
    expect([rig.nodesOf(equal), rig.nodesOf(higher)]).toEqual([[], ['a']]);
    expect(rig.why(equal).details).toEqual(['room on 1 node is reserved for group g as it frees']);
    rig.record({ type: 'group.removed', data: { group: 'g', project: 'default' } });
    rig.run();
    expect([rig.nodesOf(first), rig.nodesOf(equal)]).toEqual([['a'], ['a']]);
  });

  it('for a repair does not bind higher priority either', () => {
    join('a', 'b');
    const [lost] = spread('g', 1);
    rig.submit();
    rig.run();
    rig.lose(lost!);
    rig.run();
    rig.run(30_000);
    const [equal, higher] = [rig.submit(), rig.submit({ priority: 1 })];
    rig.run();
    expect([rig.nodesOf(equal).length, rig.nodesOf(higher).length]).toEqual([0, 1]);
  });

  it('is not made for a gang that needs 1,001 distinct nodes of 1,000', () => {
    for (let at = 0; at < 1000; at++) rig.join(`n${at}`, { cpu: 1 });
    const gang = rig.submit({ gang: 1001, strategy: 'STRICT_SPREAD' });
    expect(rig.run() + rig.run(60_000)).toBe(0);
    expect(rig.why(gang)).toMatchObject({
      prospect: 'never',
      summary: 'it needs 1001 distinct nodes; all 1000 nodes have room for only a part of it',
    });
    rig.submit({ array: 1000 });
    expect(rig.run(60_000)).toBe(1000);
  });
});
