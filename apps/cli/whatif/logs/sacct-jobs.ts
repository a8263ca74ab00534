// From the rows of a dump to Berth's jobs. An account is a project, and a job on several nodes a gang.
import { counted, formatList, indexesInput, MAX_DURATION_MS, tasksOf, type JobSpec } from '#contracts';
import type { PastJob } from '#domain/whatif';
import { DEFAULT_PROJECT, Interned, JobIds, specOf, type SkippedRows } from './log.js';
import type { SacctLayout } from './sacct-layout.js';
import type { Allocation } from './sacct-row.js';

/** One row that is a job, or one run of a job that was requeued. */
export interface Run {
  line: number;
  id: string;
  project: string;
  owner: string;
  submitMs: number;
  eligibleMs: number;
  startMs: number | undefined;
  /** Absent if it never started, or still runs and the dump has no Elapsed. */
  runMs: number | undefined;
  phase: 'waiting' | 'running' | 'cut-short' | 'ended';
  timeoutMs: number | undefined;
  allocation: Allocation;
  hosts: string[] | undefined;
}

/** Such as `12`, `12_3` of an array, `12+1` of a heterogeneous job, and `12_[4-99%8]` for tasks that still wait. */
export const JOB_ID = /^(\d+)(?:[_+]\d+|_\[([\d,:-]+)(?:%(\d+))?\])?$/;
/** Slurm counts whole seconds, so 0 is less than one. */
const SHORTEST_RUN_MS = 1000;

/** With notes on what was assumed. */
export function jobsOf(
  runs: Run[],
  layout: SacctLayout,
  skipped: SkippedRows,
): { jobs: PastJob[]; notes: string[] } {
  const hasGpus = runs.some(({ allocation }) => allocation.gpus > 0);
  const knowsRequests = layout.has('ReqTRES', 'ReqGRES');
  const projects = projectNamesOf(runs);
  const typicalMs = typicalRuns(runs);
  const specs = new Interned<JobSpec>();
  const ids = new JobIds();
  const jobs: PastJob[] = [];
  for (const run of runs) {
    const { line, allocation, timeoutMs, eligibleMs, startMs, phase } = run;
    const [, base = '', indexes, throttle] = JOB_ID.exec(run.id) ?? [];
    const single = specs.get(JSON.stringify([allocation, timeoutMs]), () => jobSpecOf(run));
    const spec = indexes ? arrayOf(single, indexes, Number(throttle)) : single;
    const runMs = run.runMs ?? typicalMs.get(run.owner) ?? typicalMs.get('') ?? timeoutMs;
    if (phase === 'waiting' && hasGpus && !knowsRequests)
      skipped.add('still waits, and without ReqTRES its GPUs are unknown', line);
    else if (runMs === undefined) skipped.add('still waits, and nothing tells how long it will run', line);
    else if (!spec) skipped.add('an array that still waits, and cannot be replayed', line);
    else {
      jobs.push({
        id: ids.next(indexes ? base : run.id),
        project: projects.get(run.project) ?? DEFAULT_PROJECT,
        owner: run.owner,
        submitMs: eligibleMs,
        spec,
        task: {
          runMs: Math.min(Math.max(runMs, SHORTEST_RUN_MS), timeoutMs ?? MAX_DURATION_MS),
          startMs: startMs && Math.max(startMs, eligibleMs),
          doubt: phase === 'waiting' ? 'estimate' : phase === 'ended' ? undefined : 'lower-bound',
        },
      });
    }
  }

  const renamed = [...projects].filter(([account, project]) => account !== project);
  const unlimited = jobs.filter(({ spec }) => spec.timeoutMs === undefined).length;
  const notes = [
    "Slurm's partitions, limits and reservations are not replayed, and may have caused some of the recorded wait.",
    !layout.has('Eligible') &&
      'The dump has no Eligible column, so time spent held or waiting for other jobs counts as recorded wait.',
    !knowsRequests &&
      jobs.some(({ spec }) => spec.demand.gpu?.models) &&
      'The dump has no ReqTRES column, so each job keeps to the GPU model that it got. --any-gpu lifts that.',
    unlimited > 0 && `The dump gives no time limit for ${counted(unlimited, 'job')}, which cannot backfill.`,
    ids.repeats > 0 &&
      `Each run of a requeued job is replayed as a job of its own, which adds ${counted(ids.repeats, 'job')}.`,
    jobs.some(({ id }) => id.includes('+')) && 'The parts of a heterogeneous job are replayed one by one.',
    renamed.length > 0 &&
      `Some names cannot be a project's, so ${formatList(renamed.map((names) => names.join(' is ')))}.`,
  ].filter((note) => note !== false);
  return { jobs, notes };
}

/** A dump does not say how a job was spread over its nodes, so each gets an equal part. */
function jobSpecOf({ allocation, timeoutMs }: Run): JobSpec {
  const { nodes, cores, memoryBytes, gpus, models } = allocation;
  const demand = {
    cpuMillis: Math.floor((cores * 1000) / nodes),
    memoryBytes: Math.floor(memoryBytes / nodes),
    ...(gpus > 0 && {
      gpu: { count: Math.ceil(gpus / nodes), shareMillis: 1000, ...(models && { models }) },
    }),
  };
  return { ...specOf(demand, timeoutMs), ...(nodes > 1 && { tasks: nodes, gang: 'STRICT_SPREAD' }) };
}

/** Berth has no array of gangs. */
function arrayOf(spec: JobSpec, indexes: string, throttle: number): JobSpec | undefined {
  const ranges = indexesInput.safeParse(indexes).data;
  return ranges && !spec.gang
    ? { ...spec, ...tasksOf(ranges), maxRunning: throttle || undefined }
    : undefined;
}

/** The mean run time of each owner's jobs, and under the empty name, of all. */
function typicalRuns(runs: Run[]): Map<string, number> {
  const sums = new Map<string, { sumMs: number; count: number }>();
  for (const { owner, runMs } of runs) {
    if (runMs === undefined) continue;
    for (const key of [owner, '']) {
      const { sumMs = 0, count = 0 } = sums.get(key) ?? {};
      sums.set(key, { sumMs: sumMs + runMs, count: count + 1 });
    }
  }
  return new Map([...sums].map(([key, { sumMs, count }]) => [key, Math.round(sumMs / count)]));
}

/** Slurm allows more in a name than Berth does. Those that differ stay apart. */
function projectNamesOf(runs: Run[]): Map<string, string> {
  const accounts = new Set(runs.map(({ project }) => project));
  const taken = new Set(accounts);
  const names = new Map<string, string>();
  for (const account of accounts) {
    const stem =
      account
        .replace(/[^\w-]/g, '-')
        .replace(/^[_-]+/, '')
        .slice(0, 63) || 'account';
    let name = stem;
    for (let nth = 2; name !== account && taken.has(name); nth++) name = `${stem.slice(0, 55)}-${nth}`;
    taken.add(name);
    names.set(account, name);
  }
  return names;
}
