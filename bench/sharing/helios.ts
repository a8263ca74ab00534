// Two tenants of SenseTime's Helios, each in its own pool, and lending to each other.
import { readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { formatDuration, type Project } from '#contracts';
import { compareReplays, outcomeOf, replay, type Compared, type PastJob } from '#domain/whatif';
import { gpuJob, GPUS_PER_NODE, historyOf, HOUR_MS } from './workload.js';

/** The nodes of each tenant's pool. */
const POOLS = { vcvGl: 20, vcvlY: 2 };
/** The days over which the slice's jobs arrive. */
const PERIOD = { startMs: 0, endMs: 26 * 24 * HOUR_MS };

const SETTINGS: Record<string, (gpuMillis: number) => Partial<Project>> = {
  'no lending': (gpuMillis) => ({ limit: { gpuMillis } }),
  guarantees: (gpuMillis) => ({ guarantee: { gpuMillis } }),
  weights: (gpuMillis) => ({ weight: gpuMillis / 1000 }),
  'guarantees and weights': (gpuMillis) => ({ guarantee: { gpuMillis }, weight: gpuMillis / 1000 }),
};

type Row = Record<
  'job_id' | 'user' | 'tenant' | 'submit_time' | 'num_chips' | 'num_nodes' | 'duration_s',
  string
>;

/** The slice's time limits only copy its run times, which no policy may see, so no job gets a timeout. */
function readJobs(file: string): PastJob[] {
  return parse<Row>(readFileSync(file), { columns: true, comment: '#' }).map((row) => ({
    id: row.job_id,
    project: row.tenant,
    owner: row.user,
    submitMs: Number(row.submit_time) / 1000,
    spec: gpuJob(Number(row.num_chips), Number(row.num_nodes)),
    task: { runMs: 1000 * Number(row.duration_s) },
  }));
}

function rowOf({ tasks, before: figures }: Compared): object {
  return {
    jobs: tasks,
    'mean wait': formatDuration(figures.meanWaitMs ?? 0),
    'p95 wait': formatDuration(figures.p95WaitMs ?? 0),
    'longest wait': formatDuration(figures.longestWaitMs ?? 0),
    'GPUs used %': Number((100 * (figures.gpuUtilisation ?? 0)).toFixed(1)),
    preemptions: figures.preemptions,
    'preempted hours': Math.round(figures.preemptedHours),
    'preempted GPU-hours': Math.round(figures.preemptedGpuHours),
    unfinished: figures.neverStarted + figures.neverRestarted,
  };
}

/** A row for each setting and tenant. */
export function lend(file: string): object[] {
  const history = historyOf(readJobs(file), POOLS.vcvGl + POOLS.vcvlY);
  return Object.entries(SETTINGS).flatMap(([setting, fieldsOf]) => {
    const objects = Object.entries(POOLS).map(([tenant, nodes]) => ({
      kind: 'Project' as const,
      project: { name: tenant, weight: 1, ...fieldsOf(1000 * nodes * GPUS_PER_NODE) },
    }));
    const before = outcomeOf(replay(history, { objects }));
    const { all, projects } = compareReplays({ history, before }, PERIOD);
    return [...projects, { project: 'all', ...all }].map((row) => ({
      setting,
      tenant: row.project,
      ...rowOf(row),
    }));
  });
}
