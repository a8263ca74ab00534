import { beforeEach, describe, expect, it } from 'vitest';
import { eventSubject, LIMITS } from '#contracts';
import { TestLedger } from '../../testing/index.js';
import { deleteObject } from '../objects/apply.js';

let ledger: TestLedger;
beforeEach(() => void (ledger = new TestLedger()));

const apply = (...projects: object[]) => ledger.apply(...projects.map((it) => ({ kind: 'Project', ...it })));
const remove = (name: string) =>
  ledger.decide((context) => deleteObject(context, { kind: 'Project', name }, 'default'));
const chain = (length: number, top?: string, prefix = 'p') =>
  Array.from({ length }, (_, at) => ({
    name: `${prefix}${at}`,
    parent: at > 0 ? `${prefix}${at - 1}` : top,
  }));

function expectRefusal(act: () => unknown, message: string): void {
  const { position } = ledger.cluster;
  expect(act).toThrow(message);
  expect(ledger.cluster.position).toBe(position);
}

describe('guarantees under a parent', () => {
  const tree = (parent: object, ...children: object[]) => [
    { name: 'lab', ...parent },
    ...children.map((guarantee, at) => ({ name: `c${at}`, parent: 'lab', guarantee })),
  ];

  it.each([
    ['add up to its own', tree({ guarantee: { cpu: 4 } }, { cpu: 3 }, { cpu: 1 })],
    ['are passed on by one without any', tree({}, { gpu: 100 })],
    ['name its model in other words', tree({ guarantee: { gpu: { H100: 4 } } }, { gpu: { 'h100 80GB': 4 } })],
    ['name a model within its total', tree({ guarantee: { gpu: 4 } }, { gpu: { H100: 2 } }, { gpu: 2 })],
  ])('are taken when they %s', (_, projects) => {
    expect(apply(...projects.reverse()).map(({ action }) => action)).toEqual(projects.map(() => 'created'));
  });

  it.each([
    [tree({ guarantee: { cpu: 4 } }, { cpu: 3 }, { cpu: 2 }), '5 cores, but its own guarantee is 4 cores'],
    [tree({ limit: { memory: '1Gi' } }, { memory: '2Gi' }), '2Gi of memory, but its limit is 1Gi of memory'],
    [tree({ guarantee: { licence: 0 } }, { licence: 1 }), '1 of licence, but its own guarantee is 0'],
    [tree({ guarantee: { gpu: 4 } }, { gpu: { H100: 3 } }, { gpu: 2 }), '5 GPUs, but its own guarantee is 4'],
    [tree({ guarantee: { gpu: { H100: 1, T4: 8 } } }, { gpu: { h100: 2 } }), '2 H100 GPUs, but its own'],
    [
      tree({ guarantee: { gpu: { H100: 4 } } }, { gpu: { A100: 1 } }),
      '1 A100 GPU, but its own guarantee is 0',
    ],
  ])('are refused in any order, at once or one by one: %#', (projects, message) => {
    const whole = `the projects under lab would be guaranteed ${message}`;
    expectRefusal(() => apply(...projects), whole);
    expectRefusal(() => apply(...[...projects].reverse()), whole);
    apply(...projects.slice(0, -1));
    expectRefusal(() => apply(...projects.slice(-1)), `guarantee: ${whole}`);
  });

  it('count once, through a project that has none and under one that has', () => {
    apply(
      { name: 'top', guarantee: { gpu: { H100: 4 } } },
      { name: 'plain', parent: 'top' },
      { name: 'lab', parent: 'plain', guarantee: { gpu: { H100: 4 } } },
      { name: 'team', parent: 'lab', guarantee: { gpu: { h100: 4 } } },
    );
    expectRefusal(() => apply({ name: 'more', parent: 'plain', guarantee: { gpu: 1 } }), 'under top');
  });

  it('keep the parent from being lowered, unless they are lowered or moved with it', () => {
    apply(...tree({ guarantee: { cpu: 4 } }, { cpu: 2 }, { cpu: 2 }), { name: 'small', limit: { cpu: 1 } });
    const lowered = { name: 'lab', guarantee: { cpu: 2 } };
    expectRefusal(() => apply(lowered), 'guarantee: the projects under lab');
    expectRefusal(() => apply({ name: 'lab', limit: { cpu: 3 } }), 'limit: the projects under lab');
    expectRefusal(() => apply({ name: 'lab', parent: 'small' }), 'guarantee: the projects under small');
    expect(apply(lowered, { name: 'c1', guarantee: { cpu: 2 } })).toHaveLength(2);
  });

  it("must keep within the project's own limit", () => {
    const project = { name: 'a', guarantee: { gpu: { H100: 4 } }, limit: { gpu: 2 } };
    expectRefusal(() => apply(project), 'guarantee: a would be guaranteed 4 GPUs, but its limit is 2 GPUs');
  });
});

describe('the tree', () => {
  it('names a parent that is missing', () => {
    apply({ name: 'vision' });
    expectRefusal(() => apply({ name: 'a', parent: 'Vision' }), 'did you mean "vision"?');
    expectRefusal(() => apply({ name: 'lab1', parent: 'lab' }), 'no Project is named lab; apply one too');
  });

  it('has no cycle, though two projects may trade places', () => {
    apply(...chain(3));
    expectRefusal(() => apply({ name: 'p0', parent: 'p2' }), 'parent: p0 would be under itself');
    expectRefusal(() => apply(...chain(100, 'q99', 'q')), 'levels deep');
    ledger.submit({ project: 'p2' });
    apply({ name: 'p0', parent: 'p2' }, { name: 'p2' });
    expect(ledger.cluster.shares.tree.lineOf('p1').map(({ name }) => name)).toEqual(['p1', 'p0', 'p2']);
  });

  it('is no deeper than its limit, also when a branch moves', () => {
    apply(...chain(LIMITS.projectDepth), ...chain(2, undefined, 'q'));
    expectRefusal(() => apply({ name: 'x', parent: 'p15' }), 'at most 16 levels deep');
    expectRefusal(() => apply({ name: 'q0', parent: 'p14' }), 'at most 16 levels deep');
    expectRefusal(() => apply({ name: 'x', parent: 'q0' }, ...chain(15_000, 'q0', 'r')), 'levels deep');
    expect(apply({ name: 'q0', parent: 'p13' })).toMatchObject([{ action: 'updated' }]);
  });

  it('takes the most projects that a cluster may have, half of them new, and no more', () => {
    const projects = Array.from({ length: LIMITS.projects }, (_, at) => ({
      name: `p${at}`,
      parent: at > 0 ? `p${(at - 1) >> 1}` : undefined,
      guarantee: at >= LIMITS.projects / 2 ? { cpu: 1 } : undefined,
    }));
    apply(...projects.slice(0, LIMITS.projects / 2));
    expect(apply(...projects).filter(({ action }) => action === 'created')).toHaveLength(LIMITS.projects / 2);
    expectRefusal(() => apply({ name: 'more' }), 'at most 20000 projects');
  });

  it('loses a project only when nothing is under it', () => {
    apply({ name: 'lab' }, { name: 'vision', parent: 'lab' });
    expectRefusal(() => remove('lab'), 'lab is the parent of vision');
    expectRefusal(() => remove('visoin'), 'no Project is named visoin; did you mean "vision"?');
    remove('vision');
    expect(ledger.events.slice(-2).map(eventSubject)).toEqual([
      'berth.v1.events.project.applied.vision',
      'berth.v1.events.object.deleted.vision',
    ]);
  });

  it('is unchanged by the same file after a restart', () => {
    const project = { name: 'a', limit: { licence: 1, cpu: 2 }, weight: 3, maxTimeout: '1h' };
    apply(project);
    ledger.restart();
    expect(apply(project)).toMatchObject([{ action: 'unchanged' }]);
  });
});

describe("a project's terms", () => {
  const HOUR_MS = 3_600_000;
  const specOf = (job: object) => ledger.job(ledger.submit({ project: 'default', ...job })).spec;
  const tighten = () =>
    apply(
      { name: 'lab', maxPriority: 10, maxTimeout: '2h' },
      { name: 'default', parent: 'lab', maxPriority: 50, defaultTimeout: '1h' },
    );

  it('bound the priority of jobs, groups and updates by the tightest above', () => {
    tighten();
    const message = 'priority: must be at most 10 in project lab';
    expectRefusal(() => ledger.submit({ priority: 11 }), message);
    expectRefusal(() => ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }], priority: 11 }), message);
    const job = ledger.submit({ priority: 10 });
    expectRefusal(() => ledger.update(job, { priority: 11 }), message);
  });

  it('hold for the jobs of the same file, wherever they stand in it', () => {
    const job = { kind: 'Job', command: ['true'], priority: 2 };
    expectRefusal(
      () => ledger.apply(job, { kind: 'Project', name: 'default', maxPriority: 1 }),
      'objects[0]',
    );
  });

  it('give the default timeout, or else the longest', () => {
    expect(specOf({}).timeoutMs).toBeUndefined();
    tighten();
    apply({ name: 'long', parent: 'lab', defaultTimeout: '9h' });
    const jobs = [{}, { timeout: '2h' }, { project: 'lab' }, { project: 'long' }];
    expect(jobs.map((job) => specOf(job).timeoutMs / HOUR_MS)).toEqual([1, 2, 2, 2]);
  });

  it('refuse a longer timeout, or none, however it is asked for', () => {
    tighten();
    const job = ledger.submit();
    const message = 'timeout: must be at most 2h in project lab';
    expectRefusal(() => ledger.submit({ timeout: '3h' }), message);
    for (const timeout of ['3h', 0]) expectRefusal(() => ledger.update(job, { timeout }), message);
    ledger.cancel(job);
    for (const timeout of ['3h', 0]) expectRefusal(() => ledger.retry(job, { timeout }), message);
    expectRefusal(() => ledger.retry(job, { priority: 11 }), 'priority: must be at most 10');
  });

  it('cut what a retry inherits from before they were tightened, and say so', () => {
    const job = ledger.submit({ priority: 99 });
    ledger.submit({ after: [job], timeout: '9h' });
    ledger.cancel(job);
    tighten();
    const { retries, downstream, notices } = ledger.retry(job);
    expect(ledger.job(retries[0].job).spec).toMatchObject({ priority: 10, timeoutMs: 2 * HOUR_MS });
    expect(ledger.job(downstream[0]).spec).toMatchObject({ priority: 0, timeoutMs: 2 * HOUR_MS });
    expect(notices[0]).toBe(`the retry of ${job} has the priority 10, the most that project default allows`);
  });

  it('let a retry go without a timeout where only a default is set', () => {
    apply({ name: 'default', defaultTimeout: '1h' });
    const job = ledger.submit();
    ledger.cancel(job);
    expect(ledger.job(ledger.retry(job, { timeout: 0 }).retries[0].job).spec.timeoutMs).toBeUndefined();
  });
});
