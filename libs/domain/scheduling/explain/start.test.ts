// Estimates against what then happens, when every task runs until its timeout and nothing more is submitted.
import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { StartEstimate } from '#contracts';
import { TestPreemption } from '../../testing/test-preemption.js';

const MINUTE = 60_000;

interface Work {
  gpu: number;
  size: number;
  isGang: boolean;
  minutes: number;
  project: number;
}

const works = (projects: number) =>
  fc.array(
    fc.record({
      gpu: fc.constantFrom(1, 1, 2, 4),
      size: fc.integer({ min: 1, max: 3 }),
      isGang: fc.boolean(),
      minutes: fc.integer({ min: 20, max: 240 }),
      project: fc.integer({ min: 1, max: projects }),
    }),
    { minLength: 20, maxLength: 20 },
  );

/** For each job that waits whole: what was said, and how long it waited in truth and by that estimate. */
function compare(jobs: Work[]): { kind: StartEstimate['kind']; saidMs: number; realMs: number }[] {
  const rig = new TestPreemption().withGpus(3, 4);
  const ids = jobs.map(({ gpu, size, isGang, minutes, project }) =>
    rig.add({
      gpu,
      [isGang ? 'gang' : 'array']: size,
      timeout: `${minutes}m`,
      grace: 0,
      project: `p${project}`,
    }),
  );
  rig.run(MINUTE);
  const askedAtMs = rig.nowMs;
  const estimates = new Map(
    ids.filter((id) => rig.running(id)[0] === 0).map((id) => [id, rig.why(id).start]),
  );
  const starts = new Map<string, number>();
  while (starts.size < estimates.size) {
    const ends = [...rig.cluster.attempts.values()].map(({ id, job, placedAtMs }) => ({
      id,
      atMs: placedAtMs + (job.spec.timeoutMs ?? 0),
    }));
    rig.nowMs = Math.min(rig.nextAtMs, ...ends.map(({ atMs }) => atMs));
    for (const { id, atMs } of ends) if (atMs <= rig.nowMs) rig.end(id);
    rig.run();
    for (const id of estimates.keys()) if (!starts.has(id) && rig.running(id)[0]) starts.set(id, rig.nowMs);
  }
  return [...estimates].map(([id, start = { kind: 'unknown', because: 'nodes' }]) => ({
    kind: start.kind,
    saidMs: start.kind === 'unknown' ? NaN : start.atMs - askedAtMs,
    realMs: (starts.get(id) ?? NaN) - askedAtMs,
  }));
}

it.each([
  [1, 0.1],
  [4, 0.25],
])(
  'with %d projects, keeps each promise, and errs by less than %d of the wait at the median',
  (projects, median) => {
    const results = fc.sample(works(projects), { numRuns: 15, seed: 1 }).flatMap(compare);
    const promised = results.filter(({ kind }) => kind === 'by');
    const errors = results
      .filter(({ kind }) => kind === 'about')
      .map(({ saidMs, realMs }) => Math.abs(saidMs - realMs) / Math.max(saidMs, realMs))
      .sort((a, b) => a - b);
    if (projects === 1) expect(promised.length).toBeGreaterThan(5);
    expect(promised.filter(({ saidMs, realMs }) => realMs > saidMs)).toEqual([]);
    expect(promised.length + errors.length).toBe(results.length);
    expect(errors[Math.floor(errors.length * 0.5)]).toBeLessThan(median);
  },
);
