// Projects that always have work waiting: how near to its weight is the GPU time that each gets?
import { DEFAULT_RULES } from '#domain/cluster';
import { compareReplays, outcomeOf, replay, type PastJob } from '#domain/whatif';
import { seededRandom } from '../packing/random.js';
import { gpuJob, GPUS_PER_NODE, historyOf, HOUR_MS } from './workload.js';

const SIZES = [1, 2, 4, 8].map((gpus) => ({ gpus, spec: gpuJob(gpus) }));
const SHORTEST_MS = HOUR_MS / 12;
/** Each project brings this many times its due, and a few jobs more, so that none runs out. */
const OVERLOAD = 1.1;
const SPARE_JOBS = 20;

export interface Saturation {
  /** Their weights are 1, 2, 3 and so on. */
  projects: number;
  nodes: number;
  days: number;
  /** Run times are log-uniform, from five minutes to this. */
  longestHours: number;
  /** Jobs take 1, 2, 4 or 8 GPUs, up to this many. */
  mostGpus: number;
  /** Of recent use. Absent, the default holds. */
  halfLifeDays?: number;
  seed: number;
}

export interface Shares {
  jobs: number;
  gpuUtilisation: number;
  /** By weight. `due` is its share of the weights, and `error` its share of the GPU time over that, less 1. */
  projects: { weight: number; due: number; error: number }[];
}

export function saturate({
  projects,
  nodes,
  days,
  longestHours,
  mostGpus,
  halfLifeDays,
  seed,
}: Saturation): Shares {
  const random = seededRandom(seed);
  const period = { startMs: 0, endMs: days * 24 * HOUR_MS };
  const weights = new Map(Array.from({ length: projects }, (_, at) => [`p${at + 1}`, at + 1]));
  const dueShareOf = (weight: number): number => weight / ((projects * (projects + 1)) / 2);
  const jobs: PastJob[] = [];
  for (const [project, weight] of weights) {
    let gpuMs = OVERLOAD * dueShareOf(weight) * nodes * GPUS_PER_NODE * period.endMs;
    for (let spare = SPARE_JOBS; spare > 0; spare -= Number(gpuMs <= 0)) {
      const { gpus, spec } = SIZES[random(Math.log2(mostGpus) + 1)] as (typeof SIZES)[number];
      const runMs = Math.round(SHORTEST_MS * ((longestHours * HOUR_MS) / SHORTEST_MS) ** (random(1e6) / 1e6));
      jobs.push({ id: `j${jobs.length}`, project, owner: project, submitMs: 0, spec, task: { runMs } });
      gpuMs -= gpus * runMs;
    }
  }
  const history = historyOf(jobs, nodes);
  if (halfLifeDays !== undefined) {
    const data = { ...DEFAULT_RULES, usageHalfLifeMs: halfLifeDays * 24 * HOUR_MS };
    history.changes = [{ atMs: 0, fact: { type: 'rules.changed', data } }];
  }
  const before = outcomeOf(replay(history, { weights }));
  const stillWaiting = before.tasks.filter(({ startMs = Infinity }) => startMs >= period.endMs);
  if (new Set(stillWaiting.map(({ project }) => project)).size < projects)
    throw new Error('a project ran out of work, so the cluster was not saturated');
  const { all, projects: rows } = compareReplays({ history, before }, period);
  const shares = rows.map(({ project, before: { gpuHours } }) => {
    const weight = weights.get(project) ?? 0;
    const due = dueShareOf(weight);
    return { weight, due, error: gpuHours / all.before.gpuHours / due - 1 };
  });
  return {
    jobs: jobs.length,
    gpuUtilisation: all.before.gpuUtilisation ?? 0,
    projects: shares.sort((a, b) => a.weight - b.weight),
  };
}
