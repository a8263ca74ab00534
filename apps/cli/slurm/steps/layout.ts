// Where the tasks of a step go, and which of their job's cores and GPUs they take.
import { counted } from '#contracts';
import type { Allocation } from '../allocation.js';
import { refuse } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { gpus, hostNames, positive, wholeNumber } from '../options/values.js';
import { countsOf, spread } from '../submit/size.js';
import type { Variables } from '../submit/variables.js';

/** As many commands as a worker runs beside one task. */
const MAX_TASKS_ON_NODE = 500;

/** What a step takes of one node. Nodes and GPUs go by their places in the job's lists. */
export interface Share {
  node: number;
  tasks: number;
  cpus: number;
  gpus: number[];
}

export interface StepRequest {
  /** The nodes that it may use, and of those the ones that it must. */
  candidates: number[];
  required: number[];
  /** How many tasks each of its nodes gets. */
  tasks: number[];
  cpusPerTask: number;
  /** Absent when it sees all the job's GPUs, and takes none. */
  gpusFor?(tasks: number): number;
  /** Present when each task sees only its own. */
  gpusPerTask?: number;
  isCyclic: boolean;
  overlaps: boolean;
}

export interface StepTask {
  rank: number;
  /** Its node's place in the step, and its own on that node. */
  nodeId: number;
  localId: number;
  share: Share;
  gpus?: number[];
}

function placesOf(option: string, options: Options, { nodes }: Allocation): number[] {
  return (options.read(option, hostNames) ?? []).flatMap((typed) => {
    const place = nodes.findIndex(({ name, host }) => typed === name || typed === host);
    if (place < 0 && option === 'nodelist') options.refuse(option, `the job has no node ${typed}`);
    return place < 0 ? [] : place;
  });
}

/** What the options leave open is as the job asked, which `env` tells. */
export function stepRequestOf(options: Options, allocation: Allocation, env: Variables): StepRequest {
  const inherited = (name: string): number | undefined =>
    /^[1-9]\d*$/.test(env[name] ?? '') ? positive(env[name] ?? '') : undefined;
  const counts = countsOf(options);
  const all = allocation.nodes.length;
  const excluded = placesOf('exclude', options, allocation);
  const from = options.read('relative', wholeNumber) ?? 0;
  const candidates = [...allocation.nodes.keys()].filter(
    (place) => place >= from && !excluded.includes(place),
  );
  const required = [...new Set(placesOf('nodelist', options, allocation))];

  const { tasksPerNode } = counts;
  const implied = counts.tasks && tasksPerNode ? Math.ceil(counts.tasks / tasksPerNode) : candidates.length;
  const most = counts.nodes && Math.max(counts.nodes.least, Math.min(counts.nodes.most, candidates.length));
  const wanted = most ?? (required.length || implied);
  const jobTasks = inherited('SLURM_NTASKS') ?? all;
  const total =
    counts.tasks ??
    (tasksPerNode ? tasksPerNode * wanted : wanted === all ? jobTasks : Math.ceil(jobTasks / all) * wanted);
  const nodes = Math.min(wanted, total);
  if (nodes > candidates.length || nodes === 0)
    refuse(`the step needs ${counted(nodes || 1, 'node')}, and the job has ${candidates.length} for it`);
  const onNode = Math.ceil(total / nodes);
  if (onNode > MAX_TASKS_ON_NODE) options.refuse('ntasks', `a node runs at most ${MAX_TASKS_ON_NODE} tasks`);

  const askedGpus =
    counts.gpusPerNode ?? (counts.gpus === undefined ? undefined : Math.ceil(counts.gpus / nodes));
  const ofJob =
    askedGpus === undefined && env.SLURM_GPUS_PER_TASK ? gpus(env.SLURM_GPUS_PER_TASK).count : undefined;
  const gpusPerTask =
    counts.gpusPerTask ?? (ofJob !== undefined && ofJob * onNode <= allocation.gpus ? ofJob : undefined);
  const gpusFor =
    gpusPerTask === undefined
      ? askedGpus !== undefined && (() => askedGpus)
      : (tasks: number): number => tasks * gpusPerTask;
  const gpusOnNode = gpusFor ? gpusFor(onNode) : 0;
  if (gpusOnNode > allocation.gpus)
    refuse(`the step needs ${counted(gpusOnNode, 'GPU')} on a node, and the job has ${allocation.gpus}`);

  const forGpus = Math.ceil(((counts.cpusPerGpu ?? 0) * gpusOnNode) / onNode) || undefined;
  const fitting = Math.max(1, Math.floor(allocation.cpus / onNode));
  const cpusPerTask =
    counts.cpusPerTask ??
    forGpus ??
    inherited('SRUN_CPUS_PER_TASK') ??
    Math.min(inherited('SLURM_CPUS_PER_TASK') ?? 1, fitting);
  const overcommits = options.has('overcommit') || !!env.SLURM_OVERCOMMIT;
  if (cpusPerTask * onNode > allocation.cpus && !overcommits)
    refuse(
      `the step needs ${counted(cpusPerTask * onNode, 'core')} on a node, and the job has ${allocation.cpus}; --overcommit allows that`,
    );
  return {
    candidates,
    required,
    tasks: spread(total, nodes),
    cpusPerTask,
    gpusFor: gpusFor || undefined,
    gpusPerTask: (options.text('gpu-bind') ?? env.SLURM_GPU_BIND)?.endsWith('none') ? undefined : gpusPerTask,
    isCyclic: (options.text('distribution') ?? env.SLURM_DISTRIBUTION ?? '').startsWith('cyclic'),
    overlaps: options.has('overlap') || overcommits || !!env.SLURM_OVERLAP,
  };
}

/** On the first nodes that have room beside what other steps have `taken`. Nothing if too few have. */
export function placeStep(
  request: StepRequest,
  allocation: Allocation,
  taken: readonly Share[],
): Share[] | undefined {
  const { candidates, required, tasks, cpusPerTask, gpusFor } = request;
  const shares: Share[] = [];
  const others = required.length < tasks.length ? candidates.filter((node) => !required.includes(node)) : [];
  for (const node of [...required, ...others]) {
    const count = tasks[shares.length];
    if (count === undefined) break;
    const beside = taken.filter((share) => share.node === node);
    const cpus = Math.min(count * cpusPerTask, allocation.cpus);
    const freeGpus = [...Array(allocation.gpus).keys()].filter(
      (gpu) => !beside.some((share) => share.gpus.includes(gpu)),
    );
    const neededGpus = gpusFor?.(count) ?? 0;
    const fits =
      beside.reduce((sum, share) => sum + share.cpus, cpus) <= allocation.cpus &&
      neededGpus <= freeGpus.length;
    if (fits) shares.push({ node, tasks: count, cpus, gpus: freeGpus.slice(0, neededGpus) });
    else if (required.includes(node) && required.length <= tasks.length) return undefined;
  }
  return shares.length === tasks.length ? shares.sort((a, b) => a.node - b.node) : undefined;
}

/** By rank. */
export function tasksOf({ gpusFor, gpusPerTask, isCyclic }: StepRequest, shares: Share[]): StepTask[] {
  const tasks = shares.flatMap((share, nodeId) =>
    Array.from({ length: share.tasks }, (_, localId) => {
      const own =
        gpusPerTask === undefined
          ? share.gpus
          : share.gpus.slice(localId * gpusPerTask, (localId + 1) * gpusPerTask);
      return { nodeId, localId, share, gpus: gpusFor && own };
    }),
  );
  if (isCyclic) tasks.sort((a, b) => a.localId - b.localId);
  return tasks.map((task, rank) => ({ ...task, rank }));
}
