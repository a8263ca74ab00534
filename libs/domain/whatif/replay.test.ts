import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { commands, manifestObject, parse, type Fact, type JobInput, type JobSpec } from '#contracts';
import { cutToPeriod, offerOf, outcomeOf, recordedOutcome, replay } from './index.js';
import type { History, NodeOutline, PastJob, PastNode, PastTask, Scenario, TaskOutcome } from './index.js';

const S = 1000;

type JobTerms = Partial<JobInput> & { owner?: string; past?: Partial<PastTask> };

function job(
  id: string,
  submitS: number,
  runS: number,
  { owner = 'ann', past, ...input }: JobTerms = {},
): PastJob {
  const { spec, project = 'default' } = parse(commands['job.submit'].input, { command: ['true'], ...input });
  return {
    id,
    project,
    owner,
    submitMs: submitS * S,
    spec: spec as JobSpec,
    task: { runMs: runS * S, ...past },
  };
}

function node(
  name: string,
  cpu: number,
  stay: Partial<PastNode> = {},
  more: Partial<NodeOutline> = {},
): PastNode {
  return { name, offer: offerOf(name, { cpuMillis: cpu * 1000, memoryBytes: 2 ** 34, ...more }), ...stay };
}

function history(jobs: PastJob[], nodes = [node('a', 1)], changes: [number, Fact][] = []): History {
  return {
    jobs,
    nodes,
    changes: changes.map(([s, fact]) => ({ atMs: s * S, fact })),
    skipped: [],
    notes: [],
  };
}

const project = (fields: object) => parse(manifestObject, { kind: 'Project', ...fields });
const about = (id: string) => ({ job: id, project: 'default' });
const run = (past: History, scenario?: Scenario) => outcomeOf(replay(past, scenario));

/** Each task's last attempt in seconds, or why it had none. */
function spans(tasks: TaskOutcome[]): string[] {
  return tasks.map(({ job: id, index, lastStartMs = NaN, endMs = NaN, unfinished }) => {
    const name = index === undefined ? id : `${id}.${index}`;
    return unfinished ? `${name}: ${unfinished}` : `${name} ${lastStartMs / S}-${endMs / S}`;
  });
}

const told = (past: History, scenario?: Scenario) => spans(run(past, scenario).tasks);

describe('a replay', () => {
  it('ends tasks, then takes arrivals, and then schedules, within one instant', () => {
    const jobs = [job('first', 0, 10), job('waiting', 5, 10), job('urgent', 10, 10, { priority: 1 })];
    expect(told(history(jobs))).toEqual(['first 0-10', 'waiting 20-30', 'urgent 10-20']);
  });

  it('runs a task that takes no time', () => {
    expect(told(history([job('x', 3, 0), job('y', 3, 0)]))).toEqual(['x 3-3', 'y 3-3']);
  });

  it('keeps the room for the overhead before a start and after an end', () => {
    const past = { overhead: { beforeMs: S, afterMs: 2 * S } };
    expect(told(history([job('x', 0, 10, { past }), job('y', 0, 10, { past })]))).toEqual([
      'x 1-11',
      'y 14-24',
    ]);
  });

  it('gives each task of an array its own time, under its throttle', () => {
    const array = { ...job('x', 0, 5, { array: '1-3', maxRunning: 2 }), tasks: new Map([[2, { runMs: S }]]) };
    expect(told(history([array], [node('a', 8)]))).toEqual(['x.1 0-5', 'x.2 0-1', 'x.3 1-6']);
  });

  it('counts a gang once, with what all its members hold', () => {
    const nodes = ['a', 'b'].map((name) => node(name, 2, {}, { gpus: ['H100'] }));
    const { tasks } = run(
      history([job('x', 0, 4, { gpu: 1 }), job('gang', 1, 6, { gang: 2, gpu: 1 })], nodes),
    );
    expect(spans(tasks)).toEqual(['x 0-4', 'gang 4-10']);
    expect(tasks[1]).toMatchObject({ kind: 'gang', held: { cpuMillis: 2000, gpuMillis: 2000 } });
  });

  it('keeps to GPU models, selectors and custom resources', () => {
    const special = { gpus: ['H100'], labels: { zone: 'east' }, custom: { licence: 1000 } };
    const nodes = [node('a', 8, {}, { gpus: ['A100'] }), node('b', 1, {}, special)];
    const asked = [{ gpuModel: 'H100' }, { selector: 'zone=east' }, { resources: { licence: 1 } }];
    const jobs = asked.map((terms, at) => job(`j${at}`, at, 10, terms));
    expect(told(history(jobs, nodes))).toEqual(['j0 0-10', 'j1 10-20', 'j2 20-30']);
  });

  it('counts a wait from when dependencies are met and holds released', () => {
    const jobs = [job('x', 0, 10), job('y', 1, 1, { after: 'x' }), job('z', 2, 1)];
    const changes: [number, Fact][] = [
      [2, { type: 'job.held', data: about('z') }],
      [30, { type: 'job.released', data: about('z') }],
    ];
    const { tasks } = run(history(jobs, [node('a', 4)], changes));
    expect(spans(tasks)).toEqual(['x 0-10', 'y 10-11', 'z 30-31']);
    expect(tasks.map(({ eligibleMs }) => eligibleMs)).toEqual([0, 10 * S, 30 * S]);
  });

  it('passes on the outcome of a parent that has ended already', () => {
    const jobs = [
      job('x', 0, 1, { past: { fails: true } }),
      job('next', 5, 1, { after: 'x' }),
      job('rescue', 5, 1, { afterFailed: 'x' }),
      job('orphan', 9, 1, { after: 'older' }),
    ];
    expect(told(history(jobs))).toEqual([
      'x 0-1',
      'next: what it depends on did not end as it needed',
      'rescue 5-6',
      'orphan 9-10',
    ]);
  });

  it('retries after the backoff, and raises memory after an overrun', () => {
    const failedRuns = [
      { runMs: 2 * S, fails: true as const },
      { runMs: 3 * S, outOfMemoryBytes: 2 ** 30 },
    ];
    const [task] = run(history([job('x', 0, 10, { retries: 1, memory: '1Gi', past: { failedRuns } })])).tasks;
    expect(task).toMatchObject({ startMs: 0, lastStartMs: 6 * S, endMs: 16 * S });
    expect(task!.earlier!.map(({ reason }) => reason)).toEqual(['failed', 'failed']);
    expect(task!.held.memoryBytes).toBeGreaterThan(2 ** 30);
  });

  it("ends a task at its timeout, also at a project's default, or at one that is set while it runs", () => {
    const jobs = [
      job('own', 0, 100, { timeout: '10s', grace: 0 }),
      job('lab', 0, 100, { project: 'lab', grace: 0 }),
      job('cut', 0, 100, { grace: 0 }),
    ];
    const past = history(
      jobs,
      [node('a', 3)],
      [[5, { type: 'job.updated', data: { ...about('cut'), timeoutMs: 30 * S } }]],
    );
    const objects = [project({ name: 'lab', defaultTimeout: '20s' })];
    expect(told(past, { objects })).toEqual(['own 0-10', 'lab 0-20', 'cut 0-30']);
  });

  it('cancels when the history did, or once the task has run as long as it then had', () => {
    const cancel = (id: string): Fact => ({
      type: 'job.cancelling',
      data: { ...about(id), reason: 'requested' },
    });
    const jobs = [
      job('x', 0, 100),
      job('y', 0, 100),
      job('z', 0, 5, { retries: 3, past: { cancelled: true } }),
    ];
    const past = history(jobs, undefined, [
      [10, cancel('y')],
      [20, cancel('x')],
      [90, cancel('z')],
    ]);
    expect(told(past)).toEqual(['x 0-20', 'y: it was cancelled while it waited', 'z 20-25']);
  });

  it('holds a group for as long as it was held, and until its jobs end', () => {
    const bundles = [{ cpuMillis: 1000, memoryBytes: 0 }];
    const group = {
      id: 'g',
      project: 'default',
      owner: 'ann',
      submitMs: S,
      strategy: 'PACK' as const,
      priority: 0,
      bundles,
    };
    const jobs = [job('x', 0, 10), job('inside', 2, 8, { group: 'g' }), job('y', 11, 1)];
    const withGroup = (heldS: number) =>
      told({ ...history(jobs), groups: [{ ...group, heldMs: heldS * S }] });
    expect(withGroup(5)).toEqual(['x 0-10', 'g 10-18', 'inside 10-18', 'y 18-19']);
    expect(withGroup(20)).toEqual(['x 0-10', 'g 10-30', 'inside 10-18', 'y 30-31']);
  });

  it('tells its progress, and leaves the history as it was', () => {
    const past = history(Array.from({ length: 1000 }, (_, at) => job(`j${at}`, at, 1)));
    const before = structuredClone(past);
    const counts = [...replay(past)].map(({ jobs }) => jobs);
    expect(new Set(counts).size).toBeGreaterThan(2);
    expect(counts).toEqual(counts.toSorted((a, b) => a - b));
    expect(past).toEqual(before);
  });

  it.each(['fair', 'easy'] as const)('hides run times from the policy %s until they are over', (policy) => {
    const asked = fc.record({
      gapS: fc.nat(600),
      runS: fc.integer({ min: 1, max: 3000 }),
      otherRunS: fc.integer({ min: 1, max: 3000 }),
      cpu: fc.integer({ min: 1, max: 4 }),
      owner: fc.constantFrom('ann', 'bob', 'cy'),
      timeout: fc.constantFrom('2h', '3h', '9h'),
    });
    const hides = fc.property(
      fc.array(asked, { minLength: 20, maxLength: 40 }),
      fc.nat(12_000),
      (rows, cutS) => {
        let submitS = 0;
        const jobs = rows.map(({ gapS, runS, otherRunS, ...terms }, at) =>
          job(`j${at}`, (submitS += gapS), runS, terms),
        );
        const { tasks } = run(history(jobs, [node('a', 4)]), { policy });
        const changed = jobs.map((past, at) => {
          const { startMs = 0, endMs = 0 } = tasks[at]!;
          const runMs = Math.max(0, cutS * S - startMs) + rows[at]!.otherRunS * S;
          return endMs <= cutS * S ? past : { ...past, task: { runMs: Math.min(runMs, 7200 * S) } };
        });
        const early = (all: TaskOutcome[]) =>
          all.map(({ startMs = 0 }) => (startMs <= cutS * S ? startMs : 'later'));
        expect(early(run(history(changed, [node('a', 4)]), { policy }).tasks)).toEqual(early(tasks));
      },
    );
    fc.assert(hides, { seed: 1, numRuns: 12 });
  });
});

describe('nodes', () => {
  it('join and leave, and the capacity and its price follow', () => {
    const nodes = [
      node('a', 1, { leaveMs: 5 * S, pricePerHour: 0.1 }),
      node('b', 2, { joinMs: 3 * S, pricePerHour: 0.2 }),
    ];
    const { tasks, capacity, toMs } = run(history([job('x', 0, 10)], nodes));
    expect(tasks[0]).toMatchObject({
      startMs: 0,
      lastStartMs: 5 * S,
      earlier: [{ startMs: 0, endMs: 5 * S, reason: 'node-left' }],
    });
    expect(capacity.map(({ atMs, cpuMillis, pricePerHour }) => [atMs / S, cpuMillis, pricePerHour])).toEqual([
      [0, 1000, 0.1],
      [3, 3000, 0.3],
      [5, 2000, 0.2],
    ]);
    expect(toMs).toBe(15 * S);
  });

  it('stay for their work if they were let go for being idle', () => {
    const nodes = [node('a', 1, { leaveMs: 5 * S, leavesWhenEmpty: true }), node('b', 1, { joinMs: 20 * S })];
    const { tasks, capacity } = run(history([job('x', 0, 10), job('y', 1, 1)], nodes));
    expect(spans(tasks)).toEqual(['x 0-10', 'y 20-21']);
    expect(capacity.map(({ atMs }) => atMs / S)).toEqual([0, 10, 20]);
  });

  it('stop their work by the deadline of a drain, and it runs again from the start', () => {
    const drain = { node: 'a', reason: 'maintenance' as const, deadlineAtMs: 20 * S, graceMs: 5 * S };
    const jobs = [job('quick', 0, 100), job('slow', 0, 100, { grace: '1m' })];
    const nodes = [node('a', 2), node('b', 2, { joinMs: S })];
    expect(told(history(jobs, nodes, [[10, { type: 'node.draining', data: drain }]]))).toEqual([
      'quick 15-115',
      'slow 20-120',
    ]);
  });
});

describe('a scenario', () => {
  const pair = history([job('x', 0, 10), job('y', 0, 10)]);

  it('adds and removes nodes', () => {
    expect(told(pair, { addNodes: [node('b', 2)], removeNodes: ['a'] })).toEqual(['x 0-10', 'y 0-10']);
  });

  it("changes a weight, and keeps the rest of the history's project", () => {
    const object = { name: 'vision', weight: 1, limit: { cpuMillis: 5000 } };
    const jobs = ['speech', 'vision'].map((name) => job(name, 0, 100, { project: name, array: 20 }));
    const past = history(jobs, [node('a', 8)], [[0, { type: 'project.applied', data: { object } }]]);
    const atOnce = (scenario: Scenario) =>
      run(past, scenario).tasks.filter((it) => it.job === 'vision' && it.startMs === 0).length;
    expect([atOnce({}), atOnce({ weights: new Map([['vision', 7]]) })]).toEqual([4, 5]);
  });

  it('reclaims a guarantee, and the victim runs again from the start', () => {
    const jobs = [job('borrower', 0, 1000), job('lender', 100, 50, { project: 'lab' })];
    const { tasks } = run(history(jobs), { objects: [project({ name: 'lab', guarantee: { cpu: 1 } })] });
    expect(spans(tasks)).toEqual(['borrower 150-1150', 'lender 100-150']);
    expect(tasks[0]!.earlier).toEqual([{ startMs: 0, endMs: 100 * S, reason: 'preempted' }]);
  });

  it('leaves out an update that its project would have refused', () => {
    const raise: Fact = { type: 'job.updated', data: { ...about('z'), priority: 9 } };
    const past = history([job('x', 0, 10), job('y', 1, 10), job('z', 2, 10)], undefined, [[3, raise]]);
    expect(told(past)[2]).toBe('z 10-20');
    expect(told(past, { objects: [project({ name: 'default', maxPriority: 5 })] })[2]).toBe('z 20-30');
  });

  it("follows the history's projects as they are applied and deleted", () => {
    const object = { name: 'default', weight: 1, limit: { cpuMillis: 1000 } };
    const changes: [number, Fact][] = [
      [5, { type: 'project.applied', data: { object } }],
      [20, { type: 'object.deleted', data: { kind: 'Project', name: 'default' } }],
    ];
    const past = history([job('x', 0, 100), job('y', 10, 1)], [node('a', 2)], changes);
    expect(told(past)[1]).toBe('y 20-21');
    expect(told(past, { objects: [project({ name: 'default' })] })[1]).toBe('y 10-11');
  });

  it('may put a project under one that the history applies only later', () => {
    const object = { name: 'org', weight: 1, limit: { cpuMillis: 1000 } };
    const past = history(pair.jobs, [node('a', 2)], [[500, { type: 'project.applied', data: { object } }]]);
    const objects = [project({ name: 'default', parent: 'org' })];
    expect(told(past, { objects })).toEqual(['x 0-10', 'y 10-20']);
  });

  it('makes jobs preemptible', () => {
    const past = history([job('sweep', 0, 1000), job('urgent', 100, 50, { priority: 1 })]);
    expect(told(past)).toEqual(['sweep 0-1000', 'urgent 1000-1050']);
    expect(told(past, { preemptible: ['default'] })).toEqual(['sweep 150-1150', 'urgent 100-150']);
  });

  it.each<[Scenario, string]>([
    [{ removeNodes: ['z'] }, 'the history has no node named z'],
    [{ addNodes: [node('a', 1)] }, 'the history has a node named a already'],
    [{ weights: new Map([['defualt', 2]]) }, 'the history has no project named defualt'],
    [{ objects: [project({ name: 'lab', parent: 'org' })] }, 'Project lab: parent: no Project is named org'],
    [{ objects: [parse(manifestObject, { kind: 'Job', command: ['true'] })] }, 'a Job cannot be added'],
  ])('is refused if it cannot mean what it says: %#', (scenario, message) => {
    expect(() => run(pair, scenario)).toThrow(message);
  });

  it('is refused at once with too many tasks', () => {
    const jobs = ['w', 'x', 'y', 'z'].map((id) => job(id, 0, 1, { array: 1_000_000 }));
    expect(() => run(history(jobs))).toThrow('choose a shorter period');
  });
});

describe('work that can never start', () => {
  it('is reported with the reason, and holds up nothing else', () => {
    const jobs = [
      job('wide', 0, 1, { cpu: 9 }),
      job('child', 0, 1, { after: 'wide' }),
      job('over', 0, 1, { cpu: 2, project: 'lab' }),
      job('long', 0, 1, { timeout: '2h', project: 'lab' }),
      job('orphan', 0, 1, { after: 'long' }),
      job('pushy', 0, 1, { priority: 9, project: 'lab' }),
      job('held', 0, 1),
      job('fine', 100, 1),
    ];
    const past = history(jobs, [node('a', 4)], [[0, { type: 'job.held', data: about('held') }]]);
    const objects = [project({ name: 'lab', limit: { cpu: 1 }, maxTimeout: '1h', maxPriority: 5 })];
    for (const policy of ['fair', 'easy'] as const)
      expect(told(past, { objects, policy })).toEqual([
        'wide: no node, or set of nodes, could hold it',
        'child: it depends on a job that never ended',
        'over: it needs more than a limit of its project allows',
        'long: it was refused: timeout: must be at most 1h in project lab',
        'orphan: it depends on a job that was refused',
        'pushy: it was refused: priority: must be at most 5 in project lab',
        'held: it was held and never released',
        'fine 100-101',
      ]);
  });
});

describe('a period', () => {
  const ran = (id: string, submitS: number, startS: number, runS: number, terms: JobTerms = {}) =>
    job(id, submitS, runS, { ...terms, past: { startMs: startS * S } });

  it('carries in what runs and then what waits, and leaves out what is over or yet to come', () => {
    const jobs = [
      ran('over', 0, 0, 10),
      ran('running', 1, 10, 100),
      ran('waiting', 20, 110, 10, { priority: 1 }),
      ran('new', 60, 120, 10),
      ran('late', 70, 130, 10),
    ];
    const past = cutToPeriod(history(jobs), { sinceMs: 50 * S, untilMs: 70 * S });
    for (const { tasks, fromMs } of [run(past), recordedOutcome(past)]) {
      expect(spans(tasks)).toEqual(['running 50-110', 'waiting 110-120', 'new 120-130']);
      expect(tasks.map(({ carriedIn }) => carriedIn)).toEqual(['running', 'waiting', undefined]);
      expect([fromMs, tasks[1]!.eligibleMs]).toEqual([50 * S, 20 * S]);
    }
  });

  it('opens with the first job, if it would open before the history does', () => {
    const whole = history([ran('x', 100, 100, 10)]);
    const past = cutToPeriod(whole, { sinceMs: 5 * S });
    expect([run(past).fromMs, recordedOutcome(past).fromMs]).toEqual([100 * S, 100 * S]);
    const joined = { ...whole, nodes: whole.nodes.map((node) => ({ ...node, joinMs: 2 * S })) };
    expect(run(cutToPeriod(joined, { sinceMs: 5 * S })).fromMs).toBe(5 * S);
  });

  it('carries in the rest of an array, which others still follow task by task', () => {
    const tasks = new Map(
      [0, 10, 20].map((startS, index) => [index, { runMs: 10 * S, startMs: startS * S }]),
    );
    const jobs = [
      { ...job('x', 0, 10, { array: 3 }), tasks },
      job('y', 16, 1, { array: 3, afterEach: 'x', cpu: 0 }),
    ];
    expect(told(cutToPeriod(history(jobs), { sinceMs: 15 * S }))).toEqual([
      'x.1 15-20',
      'x.2 20-30',
      'y.0 16-17',
      'y.1 20-21',
      'y.2 30-31',
    ]);
  });

  it('carries in what its project has come to refuse since', () => {
    const object = { name: 'default', weight: 1, maxPriority: 0 };
    const jobs = [ran('x', 0, 0, 10, { priority: 5 }), ran('y', 0, 10, 10, { priority: 5 })];
    const past = history(jobs, undefined, [[1, { type: 'project.applied', data: { object } }]]);
    expect(told(cutToPeriod(past, { sinceMs: 5 * S }))).toEqual(['x 5-10', 'y 10-20']);
  });

  it('forgets a drain that was lifted before it', () => {
    const changes: [number, Fact][] = [
      [
        1,
        {
          type: 'node.draining',
          data: { node: 'a', reason: 'maintenance', deadlineAtMs: 2 * S, graceMs: 0 },
        },
      ],
      [3, { type: 'node.undrained', data: { node: 'a' } }],
    ];
    const past = cutToPeriod(history([ran('x', 4, 4, 10)], undefined, changes), { sinceMs: 5 * S });
    expect(run(past).tasks).toEqual([expect.not.objectContaining({ earlier: expect.anything() })]);
  });
});
