import { condition, type Input, type JobInput } from '#contracts';
import type { Random } from '../world/random.js';
import { randomJob, type Shape } from './jobs.js';

/** Every job of a pipeline has these, so that any may follow any other index by index. */
const INDEXES = '1-2,5';

/** Short, so that a chain of them ends in time. Some fail, and so cancel what follows. */
export function stageShape(random: Random): Shape {
  return {
    array: INDEXES,
    cpu: 0.5,
    maxRunning: random.pick([undefined, undefined, 1, 2]),
    maxFailures: random.pick([undefined, undefined, 1]),
    hold: random.chance(0.1),
    signal: random.pick([undefined, 'USR1@1s']),
    script: {
      runMs: random.pick([20, 600, 2000]),
      leavesOnWarning: true,
      exitCode: random.pick([undefined, undefined, undefined, 1]),
    },
  };
}

/** Up to two conditions on these jobs. */
export function dependingOn(random: Random, parents: string[]): Partial<JobInput> {
  const edges = Array.from({ length: random.between(1, 2) }, () => [
    random.pick([...condition.options, 'afterEach']),
    random.pick(parents),
  ]);
  return Object.fromEntries(edges) as Partial<JobInput>;
}

/** Jobs that name each other, with the dependents first. */
export function randomPipeline(random: Random): Input<'apply'>['objects'] {
  const names = ['a', 'b', 'c', 'd'].slice(0, random.between(2, 4));
  const jobs = names.map((name, at) => ({
    kind: 'Job' as const,
    ...randomJob(random, { ...stageShape(random), ...dependingOn(random, names.slice(0, at)), name }),
  }));
  return jobs.reverse();
}

type Change = {
  [N in 'job.update' | 'job.cancel' | 'job.hold' | 'job.release' | 'job.signal']: [N, Input<N>];
};

/** What a user does to a job of a pipeline. */
export function randomChange(random: Random, job: string): Change[keyof Change] {
  const tasks = random.pick([1, '2,5']);
  return random.pick<Change[keyof Change]>([
    ['job.update', { job, priority: random.between(0, 3), maxRunning: random.between(0, 2) }],
    ['job.update', { job, cpu: random.pick([0.25, 1]), gpu: random.between(0, 1) }],
    ['job.update', { job, timeout: random.pick(['300ms', '1h', '0s']) }],
    ['job.cancel', { job, tasks, force: random.chance(0.3) }],
    ['job.hold', { job }],
    ['job.release', { job }],
    ['job.signal', { job, signal: 'USR1', tasks: random.pick([undefined, tasks]) }],
  ]);
}
