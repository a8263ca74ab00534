import { describe, expect, it } from 'vitest';
import { audit, TestLedger } from '../testing/index.js';
import { TestFleet } from '../testing/fleet/index.js';
import { TestPreemption } from '../testing/test-preemption.js';

const EXCLUSIVE = { isolation: 'exclusive' } as const;
const HOLD_MS = 30_000;

function site(...nodes: string[]) {
  const rig = new TestPreemption({ holdAfterMs: HOLD_MS, paced: false });
  for (const node of nodes) rig.join(node, EXCLUSIVE);
  return rig;
}

const add = (rig: TestPreemption, project: string, job: object = {}) =>
  rig.add({ gpu: undefined, project, ...job });
const refusal = (ledger: TestLedger, job: string, node = 'n') =>
  ledger.propose({ kind: 'tasks', job, task: 0, placements: [{ node }] });

describe('an exclusive node', () => {
  it.each(['isolated', 'shared', undefined] as const)('is unlike one that is %s', (isolation) => {
    const rig = site();
    rig.join('n', { isolation });
    expect(rig.running(add(rig, 'a'), add(rig, 'b'))).toEqual([1, 1]);
  });

  it('goes to one project of a batch, and to the next once it is empty', () => {
    const rig = site('n');
    const jobs = ['a', 'b', 'a'].map((project) => rig.submit({ project }));
    rig.run();
    expect(rig.running(...jobs)).toEqual([1, 0, 1]);
    rig.finish(jobs[0]!);
    expect(rig.run()).toBe(0);
    rig.release(rig.attemptsOf(jobs[2]!)[0]!.id);
    rig.run();
    expect(rig.running(jobs[1]!)).toEqual([1]);
    expect(audit(rig.events).violations).toEqual([]);
  });

  it('is filled by its project, though equal work of another has just found no room', () => {
    const rig = site('n');
    add(rig, 'a');
    const jobs = ['b', 'a'].map((project) => rig.submit({ project }));
    rig.run();
    expect(rig.running(...jobs)).toEqual([0, 1]);
  });

  it('is preferred by its project, which leaves the empty ones to others', () => {
    const rig = site('m', 'n', 'o');
    const jobs = ['a', 'b', 'c'].map((project) => rig.submit({ project, array: 3 }));
    rig.run();
    expect(jobs.map((job) => new Set(rig.nodesOf(job)).size)).toEqual([1, 1, 1]);
    expect(rig.running(...jobs)).toEqual([3, 3, 3]);
  });

  it('is held by a bundle, and takes no gang or group beside it', () => {
    const rig = site('n');
    rig.createGroup({ name: 'g', project: 'a', bundles: [{ cpu: 1 }] });
    rig.run();
    rig.createGroup({ name: 'h', project: 'b', bundles: [{ cpu: 1 }] });
    const jobs = [add(rig, 'b', { gang: 2 }), add(rig, 'a', { group: 'g' })];
    expect(rig.running(...jobs)).toEqual([0, 1]);
    expect(rig.placeGroup('h', 'n')).toBe('other-project');
  });

  it('is held by a lost attempt until its lease has lapsed', () => {
    const rig = site('n');
    add(rig, 'a', { lease: '10s', retries: 0 });
    rig.cutOff('n');
    rig.join('n', EXCLUSIVE, { journal: 'another', lock: 'another' });
    const job = rig.submit({ project: 'b' });
    expect(refusal(rig, job)).toBe('other-project');
    rig.wait(60_000);
    expect(refusal(rig, job)).toBeUndefined();
  });

  it('that was shared lets its tasks end, and keeps the bundles of one project', () => {
    const rig = site();
    rig.join('n');
    for (const project of ['a', 'b']) rig.createGroup({ name: project, project, bundles: [{ cpu: 1 }] });
    rig.run();
    const before = add(rig, 'b', { group: 'b' });
    rig.join('n', EXCLUSIVE, { active: [...rig.cluster.attempts.keys()] });
    const after = add(rig, 'a', { group: 'a' });
    expect([rig.nodesOf('a'), rig.nodesOf('b')]).toEqual([['n'], [undefined]]);
    expect(rig.running(before, after)).toEqual([1, 0]);
    rig.finish(before);
    rig.run();
    expect(rig.running(after)).toEqual([1]);
    expect(audit(rig.events).violations).toEqual([]);
  });
});

describe('a project that waits', () => {
  it.each([[undefined], ['1m']])('gets the node from a stream of tasks with the timeout %s', (timeout) => {
    const rig = site('n');
    add(rig, 'a', { array: 1000, timeout, grace: '1s' });
    const job = add(rig, 'b');
    let seconds = 0;
    for (; rig.running(job)[0] === 0 && seconds < 1000; seconds += 10) {
      rig.end([...rig.cluster.attempts.keys()][0]!);
      rig.run(10_000);
    }
    expect(seconds).toBeLessThanOrEqual(80);
    expect(audit(rig.events).violations).toEqual([]);
  });

  it('starts when the last task must have ended, and lets in only what ends sooner', () => {
    const rig = site('n');
    const startMs = rig.nowMs;
    for (const timeout of ['10m', '1h']) add(rig, 'a', { timeout, grace: '0s' });
    const job = add(rig, 'b');
    expect(rig.why(job).start).toEqual({ kind: 'about', atMs: startMs + 3_600_000 });
    rig.run(HOLD_MS);
    expect(rig.why(job).start).toMatchObject({ kind: 'by', atMs: startMs + 3_600_000 });
    const others = ['2h', '30m'].map((timeout) => add(rig, 'a', { timeout }));
    expect(rig.running(...others)).toEqual([0, 1]);
    expect(rig.why(others[0]!).summary).toContain('reserved');
  });

  it('reserves the node that is nearest to empty', () => {
    const rig = site('m', 'n');
    add(rig, 'a', { array: 3, selector: 'berth.dev/node=m' });
    add(rig, 'a', { selector: 'berth.dev/node=n' });
    add(rig, 'b');
    rig.run(HOLD_MS);
    expect(
      rig.running(
        add(rig, 'a', { selector: 'berth.dev/node=m' }),
        add(rig, 'a', { selector: 'berth.dev/node=n' }),
      ),
    ).toEqual([1, 0]);
  });

  it('is told why, and not who', () => {
    const rig = site('n');
    add(rig, 'secret');
    const job = add(rig, 'b');
    const why = rig.why(job, ['b']);
    expect(why).toMatchObject({
      prospect: 'wait',
      summary: 'the only node is in use by another project (it runs one at a time)',
      details: [
        'n cannot keep projects apart; its operator can run its worker as root with --user, or with --allow-mixed-projects',
      ],
    });
    expect(JSON.stringify(why)).not.toContain('secret');
    expect(rig.waitReasons([job])).toEqual({ [job]: '1 node runs another project' });
  });
});

describe('a preemption', () => {
  function contested(second: object) {
    const rig = site('n');
    rig.apply({ kind: 'Project', name: 'b', urgentPriority: 1 });
    const victims = [add(rig, 'a', { preemptible: true }), add(rig, 'a', second)];
    const job = add(rig, 'b', { priority: 1 });
    return { rig, victims, job };
  }

  it('empties the node, keeps it meanwhile, and places the work after the last victim', () => {
    const { rig, job } = contested({ preemptible: true });
    rig.run(rig.cluster.rules.minRunMs);
    expect(rig.cluster.victims.size).toBe(2);
    expect(refusal(rig, rig.submit({ project: 'a' }))).toBe('other-project');
    for (const { id } of [...rig.cluster.victims]) {
      expect(rig.running(job)).toEqual([0]);
      rig.end(id, { reason: 'STOPPED' });
      rig.wait(0);
    }
    expect(rig.running(job)).toEqual([1]);
    expect(audit(rig.events).violations).toEqual([]);
  });

  it('is neither proposed nor accepted if one task would stay', () => {
    const { rig, victims, job } = contested({});
    expect(rig.run(rig.cluster.rules.minRunMs)).toBe(0);
    const work = { kind: 'tasks', job, task: 0, placements: [{ node: 'n' }] } as const;
    const attempt = rig.attemptsOf(victims[0]!)[0]!.id;
    expect(rig.propose({ kind: 'preempt', work, victims: [{ attempt }] })).toBe('other-project');
  });
});

it('is audited by its own books', () => {
  const ledger = new TestLedger();
  ledger.join('n');
  for (const project of ['a', 'b']) ledger.start(ledger.submit({ project }), 'n');
  expect(audit(ledger.events).violations).toEqual([]);
  Object.assign(ledger.last('node.registered')!.offer!, EXCLUSIVE);
  expect(audit(ledger.events).violations[0]?.message).toMatch(/is placed beside another project on node n/);
});

it('has the autoscaler launch for each project, once a type is known to be exclusive', () => {
  const pool = new TestFleet().type('t', { cpu: 4 });
  const first = pool.submit({ project: 'a' });
  expect(pool.launch()).toEqual({ t: 1 });
  pool.boot(pool.fleet.instances.get('t-1')!, EXCLUSIVE);
  pool.start(first, 't-1');
  pool.submit({ project: 'a', array: 3 });
  expect(pool.launch()).toEqual({});
  for (const project of ['b', 'c', 'b']) pool.submit({ project });
  expect(pool.launch()).toEqual({ t: 2 });
  expect(pool.launch()).toEqual({});
});
