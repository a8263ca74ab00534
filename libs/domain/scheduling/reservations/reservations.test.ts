import fc from 'fast-check';
import { beforeEach, describe, expect, it } from 'vitest';
import type { JobInput } from '#contracts';
import { TestPlanner } from '../../testing/index.js';

const MINUTE = 60_000;
let rig: TestPlanner;
beforeEach(() => {
  rig = new TestPlanner();
});

const isRunning = (job: string) => rig.attemptsOf(job).length > 0;
/** It is given the time to get a reservation. */
function submit(job: Partial<JobInput>) {
  const id = rig.submit({ grace: 0, ...job });
  rig.run();
  rig.run(30_000);
  return id;
}

/** Each step the oldest task of the streams ends. Gives the steps until the job runs. */
function stepsToStart(job: string, streams: string[], stepMs = 1000, most = 400) {
  for (let step = 0; step < most; step++) {
    if (isRunning(job)) return step;
    const [oldest] = streams.flatMap((id) => rig.attemptsOf(id)).sort((a, b) => a.position - b.position);
    if (oldest) rig.end(oldest.id);
    rig.run(stepMs);
  }
  return Infinity;
}

describe('the gap before a reservation', () => {
  it.each([
    ['ends in time', { timeout: '50m' }, true],
    ['ends too late', { timeout: '60m' }, false],
    ['ends in time but for its grace period', { timeout: '50m', grace: '10m' }, false],
    ['has no timeout', {}, false],
    ['is preemptible', { preemptible: true }, true],
  ])('for work that %s', (_, terms, starts) => {
    rig.join('a');
    submit({ cpu: 2, timeout: '1h' });
    submit({ cpu: 4 });
    expect(isRunning(submit(terms))).toBe(starts);
    expect(rig.last('attempt.placed')?.backfilled).toBe('preemptible' in terms || undefined);
  });

  it('leaves what the reserved work will not need to anyone', () => {
    rig.join('a', { cpu: 8 });
    submit({ cpu: 4, timeout: '1h' });
    submit({ cpu: 6 });
    expect(rig.attemptsOf(submit({ array: 9 }))).toHaveLength(2);
    expect(rig.attemptsOf(submit({ array: 9, timeout: '10m' }))).toHaveLength(2);
  });

  it('leaves the GPUs that are free, when others will come back', () => {
    rig.join('a', { cpu: 16, gpus: Array(4).fill('H100') });
    submit({ gpu: 2, timeout: '1h' });
    submit({ gpu: 3 });
    expect(rig.attemptsOf(submit({ array: 9, gpu: 1 }))).toHaveLength(1);
  });

  it('is on the nodes of a gang that free first', () => {
    for (const [node, timeout] of Object.entries({ a: '3h', b: '1h', c: '2h' })) {
      rig.join(node);
      submit({ cpu: 3, timeout, selector: `berth.dev/node=${node}` });
    }
    submit({ gang: 2, cpu: 4 });
    expect(rig.nodesOf(submit({ array: 9, timeout: '150m' }))).toEqual(['a']);
    expect(rig.nodesOf(submit({ array: 9, timeout: '100m' })).sort()).toEqual(['b', 'c']);
  });

  it('grows with the wait, behind a task that has no timeout', () => {
    rig.join('a');
    submit({ cpu: 2 });
    submit({ cpu: 4 });
    const short = submit({ timeout: '10m' });
    const sinceMs = rig.nowMs;
    while (!isRunning(short) && rig.nextAtMs < Infinity) rig.run(rig.nextAtMs - rig.nowMs);
    expect((rig.nowMs - sinceMs) / MINUTE).toBe(15);
  });

  it('grows when the timeout in the way is extended', () => {
    rig.join('a');
    const first = submit({ cpu: 2, timeout: '1h' });
    submit({ cpu: 4 });
    const filler = submit({ timeout: '2h' });
    rig.update(first, { timeout: '3h' });
    rig.run(1000);
    expect(isRunning(filler)).toBe(true);
  });
});

describe('large work does not starve', () => {
  it('between two projects that are about equal', () => {
    for (const node of 'abc') rig.join(node);
    const streams = ['a', 'b'].map((project) => rig.submit({ project, array: 9999 }));
    rig.run();
    const gang = rig.submit({ project: 'a', gang: 2, cpu: 3, strategy: 'STRICT_SPREAD' });
    expect(stepsToStart(gang, streams)).toBeLessThan(60);
  });

  it.each([1000, 20_000])("under its project's limit, with a task ending every %i ms", (stepMs) => {
    rig.join('a', { cpu: 64 });
    rig.apply({ kind: 'Project', name: 'p', limit: { cpu: 4 } });
    const stream = rig.submit({ project: 'p', array: 9999 });
    rig.run();
    rig.actor = 'other';
    expect(stepsToStart(rig.submit({ project: 'p', cpu: 4 }), [stream], stepMs)).toBeLessThan(40);
  });

  it('when the rest of its array has started', () => {
    rig.join('a', { cpu: 8 });
    const stream = rig.submit({ array: 9999, maxRunning: 4 });
    const large = rig.submit({ cpu: 4, array: 2 });
    rig.run();
    stepsToStart('nothing', [stream], 1000, 45);
    expect(rig.attemptsOf(large)).toHaveLength(2);
  });

  it('inside a group', () => {
    rig.join('a', { cpu: 8 });
    rig.createGroup({ name: 'g', bundles: [{ cpu: 4, count: 2 }] });
    const stream = rig.submit({ group: 'g', array: 9999 });
    rig.run();
    expect(stepsToStart(rig.submit({ group: 'g', cpu: 4 }), [stream])).toBeLessThan(45);
    expect(rig.attemptsOf(stream)).toHaveLength(4);
  });

  it.each([
    ['a group', { group: 'g' }],
    ['a limit', { project: 'p' }],
  ])('nor shuts others out of %s behind a task that never ends', (_, where) => {
    rig.join('a', { cpu: 64 });
    rig.createGroup({ name: 'g', bundles: [{ cpu: 4 }] });
    rig.apply({ kind: 'Project', name: 'p', limit: { cpu: 4 } });
    submit(where);
    submit({ ...where, cpu: 4 });
    const small = rig.submit(where);
    expect(rig.run()).toBe(0);
    rig.run(rig.nextAtMs - rig.nowMs);
    expect(isRunning(small)).toBe(true);
  });

  it("nor keeps its project's guarantee unused behind a task that never ends", () => {
    rig.join('a');
    rig.apply({ kind: 'Project', name: 'p', guarantee: { cpu: 3 } });
    submit({ project: 'borrower' });
    submit({ project: 'p', cpu: 4 });
    const covered = rig.submit({ project: 'p' });
    expect(rig.run()).toBe(0);
    rig.run(rig.nextAtMs - rig.nowMs);
    expect(isRunning(covered)).toBe(true);
  });

  it('but keeps no node from others while its limit stops it', () => {
    rig.join('a');
    rig.apply({ kind: 'Project', name: 'p', limit: { cpu: 3 } });
    submit({ project: 'p', timeout: '1h' });
    submit({ project: 'p', cpu: 3, priority: 9 });
    expect(rig.attemptsOf(submit({ project: 'q', array: 9 }))).toHaveLength(3);
  });
});

it('has a node with maintenance ahead take only what will have ended', () => {
  rig.join('a');
  rig.drain('a', { atMs: rig.nowMs + 60 * MINUTE });
  const jobs = [{}, { timeout: '2h' }, { timeout: '30m' }].map(submit);
  expect(jobs.map(isRunning)).toEqual([false, false, true]);
});

/** EASY as the textbooks have it, on one pool. Gives each job's start. */
function textbookStarts(jobs: { at: number; size: number; limit: number; run: number }[], pool: number) {
  const starts: number[] = [];
  for (let now = 0; Object.keys(starts).length < jobs.length; now++) {
    let reserved: { at: number; spare: number } | undefined;
    for (const [id, job] of jobs.entries()) {
      if (id in starts || job.at > now) continue;
      const running = jobs.flatMap((it, at) =>
        starts[at]! + it.run > now ? { ...it, end: starts[at]! + it.limit } : [],
      );
      const freeAt = (at: number) =>
        running.reduce((free, { end, size }) => free - (end > at ? size : 0), pool);
      const outlasts = reserved && now + job.limit > reserved.at;
      if (job.size <= freeAt(now) && (!outlasts || job.size <= reserved!.spare)) {
        starts[id] = now;
        if (outlasts) reserved!.spare -= job.size;
      } else if (!reserved) {
        const at = Math.min(...running.map(({ end }) => end).filter((end) => freeAt(end) >= job.size));
        reserved = { at, spare: freeAt(at) - job.size };
      }
    }
  }
  return starts;
}

it('starts every job under the policy easy when the textbook does', () => {
  const shapes = fc.record({
    gap: fc.nat(2),
    size: fc.integer({ min: 1, max: 8 }),
    run: fc.integer({ min: 1, max: 6 }),
    slack: fc.nat(4),
    owner: fc.constantFrom('ann', 'bo'),
  });
  const property = fc.property(fc.array(shapes, { minLength: 10, maxLength: 30 }), (drawn) => {
    let at = 0;
    const jobs = drawn.map((job) => ({ ...job, at: (at += job.gap), limit: job.run + job.slack }));
    rig = new TestPlanner({ policy: 'easy', paced: false });
    rig.join('pool', { cpu: 8 });
    const [ids, starts] = [[] as string[], [] as number[]];
    for (let now = 0; Object.keys(starts).length < jobs.length && now < 999; now++, rig.nowMs += 1000) {
      for (const [id, job] of jobs.entries()) {
        if (starts[id]! + job.run === now) rig.finish(ids[id]!);
        rig.actor = job.owner;
        if (job.at === now) ids[id] = rig.submit({ cpu: job.size, timeout: job.limit, grace: 0 });
      }
      rig.run();
      for (const [id, name] of ids.entries()) if (isRunning(name)) starts[id] ??= now;
    }
    expect(starts).toEqual(textbookStarts(jobs, 8));
  });
  fc.assert(property, { seed: 3, numRuns: 60, endOnFailure: true });
});
