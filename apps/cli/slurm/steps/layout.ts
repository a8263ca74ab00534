// Where the tasks of a step go, and which of their job's cores and GPUs they take.
import { counted } from '#contracts';
import type { Allocation } from '../allocation.js';
import { refuse } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { gpus, hostNames, wholeNumber } from '../options/values.js';
import { countsOf, spread, type Counts } from '../submit/size.js';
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
  /** For each process of a task. One with several GPUs is taken to run a process on each. */
  threads: number;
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
interface Asked {
  options: Options;
  counts: Counts;
  allocation: Allocation;
  env: Variables;
}

function inherited({ env }: Asked, name: string): number | undefined {
  return /^[1-9]\d*$/.test(env[name] ?? '') ? Number(env[name]) : undefined;
}

function nodesOf(asked: Asked): Pick<StepRequest, 'candidates' | 'required' | 'tasks'> {
  const { options, counts, allocation } = asked;
  const excluded = placesOf('exclude', options, allocation);
  const from = options.read('relative', wholeNumber) ?? 0;
  const candidates = [...allocation.nodes.keys()].filter(
    (place) => place >= from && !excluded.includes(place),
  );
  const required = [...new Set(placesOf('nodelist', options, allocation))];

  const { nodes: range, tasks, tasksPerNode } = counts;
  const implied = tasks && tasksPerNode ? Math.ceil(tasks / tasksPerNode) : candidates.length;
  const wanted = range
    ? Math.max(range.least, Math.min(range.most, candidates.length))
    : required.length || implied;
  const all = allocation.nodes.length;
  const perNode = tasksPerNode ?? (inherited(asked, 'SLURM_NTASKS') ?? all) / all;
  const total = options.has('pty') ? 1 : (tasks ?? Math.round(perNode * wanted));
  const nodes = Math.min(wanted, total);
  if (nodes > candidates.length || nodes === 0)
    refuse(`the step needs ${counted(nodes || 1, 'node')}, and the job has ${candidates.length} for it`);
  if (total / nodes > MAX_TASKS_ON_NODE)
    options.refuse('ntasks', `a node runs at most ${MAX_TASKS_ON_NODE} tasks`);
  return { candidates, required, tasks: spread(total, nodes) };
}

function gpusOf(
  { options, counts, allocation, env }: Asked,
  nodes: number,
  onNode: number,
): Pick<StepRequest, 'gpusFor' | 'gpusPerTask'> {
  const perNode = counts.gpusPerNode ?? (counts.gpus && Math.ceil(counts.gpus / nodes));
  const ofJob =
    perNode === undefined && env.SLURM_GPUS_PER_TASK ? gpus(env.SLURM_GPUS_PER_TASK).count : Infinity;
  const perTask = counts.gpusPerTask ?? (ofJob * onNode <= allocation.gpus ? ofJob : undefined);
  if (perTask === undefined && perNode === undefined) return {};
  const gpusFor = (tasks: number): number => (perTask === undefined ? (perNode ?? 0) : tasks * perTask);
  if (gpusFor(onNode) > allocation.gpus)
    refuse(`the step needs ${counted(gpusFor(onNode), 'GPU')} on a node, and the job has ${allocation.gpus}`);
  const isShared = (options.text('gpu-bind') ?? env.SLURM_GPU_BIND)?.endsWith('none');
  return { gpusFor, gpusPerTask: isShared ? undefined : perTask };
}

/** Nothing if neither the step nor the job says. */
function cpusPerTaskOf(asked: Asked, onNode: number, gpusOnNode: number): number | undefined {
  const { counts, allocation } = asked;
  const forGpus = (perGpu = 0): number | undefined => Math.ceil((perGpu * gpusOnNode) / onNode) || undefined;
  const ofJob = inherited(asked, 'SLURM_CPUS_PER_TASK') ?? forGpus(inherited(asked, 'SLURM_CPUS_PER_GPU'));
  const fitting = ofJob && Math.max(1, Math.min(ofJob, Math.floor(allocation.cpus / onNode)));
  return (
    counts.cpusPerTask ?? forGpus(counts.cpusPerGpu) ?? inherited(asked, 'SRUN_CPUS_PER_TASK') ?? fitting
  );
}

export function stepRequestOf(options: Options, allocation: Allocation, env: Variables): StepRequest {
  const asked = { options, counts: countsOf(options), allocation, env };
  const nodes = nodesOf(asked);
  const [onNode = 1] = nodes.tasks;
  const devices = gpusOf(asked, nodes.tasks.length, onNode);
  const gpusOnNode = devices.gpusFor?.(onNode) ?? allocation.gpus;
  const cpusPerTask = cpusPerTaskOf(asked, onNode, gpusOnNode);
  const neededCpus = (cpusPerTask ?? 1) * onNode;
  const overcommits = options.has('overcommit') || !!env.SLURM_OVERCOMMIT;
  if (neededCpus > allocation.cpus && !overcommits)
    refuse(
      `the step needs ${counted(neededCpus, 'core')} on a node, and the job has ${allocation.cpus}; --overcommit allows that`,
    );
  const sharers = Math.max(onNode, (inherited(asked, 'SLURM_NTASKS') ?? 1) / allocation.nodes.length);
  const cores = cpusPerTask ?? (options.last('exact', 'exclusive') ? 1 : allocation.cpus / sharers);
  return {
    ...nodes,
    ...devices,
    cpusPerTask: cpusPerTask ?? 1,
    threads: Math.max(1, Math.floor(cores / Math.max(1, gpusOnNode / onNode))),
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
