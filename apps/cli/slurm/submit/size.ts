// How many nodes a job takes, and what of each. Its nodes are all alike, so a remainder is rounded up on every one.
import type { NodeSummary } from '#client';
import { refuse } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { gpus, gresList, memoryBytes, nodeRange, positive, type Gres } from '../options/values.js';

export const MAX_NODES = 1024;
/** The programs that start a script and its steps count as the job's. */
const LEAST_MEMORY_BYTES = 128 * 2 ** 20;
const MEMORY_OPTIONS = ['mem', 'mem-per-cpu', 'mem-per-gpu'];

export interface Size {
  nodes: number;
  /** In all. */
  tasks: number;
  /** Of each node. */
  cpus: number;
  gpus: number;
  memoryBytes: number;
}

/** What both a job and a step can ask for. */
export interface Counts {
  nodes?: { least: number; most: number };
  tasks?: number;
  tasksPerNode?: number;
  tasksPerGpu?: number;
  cpusPerTask?: number;
  cpusPerGpu?: number;
  gpus?: number;
  gpusPerNode?: number;
  gpusPerTask?: number;
  gpuModel?: string;
  others: Gres[];
}

export function countsOf(options: Options): Counts {
  const gres = options.read('gres', gresList) ?? [];
  const listed = gres.filter(({ name }) => name === 'gpu');
  if (listed.length > 1) options.refuse('gres', 'is not supported: a job takes GPUs of one type');
  const [total, perNode, perTask] = ['gpus', 'gpus-per-node', 'gpus-per-task'].map((name) =>
    options.read(name, gpus),
  );
  const onNode = options.last('gres', 'gpus-per-node')?.name === 'gres' ? (listed[0] ?? perNode) : perNode;
  return {
    nodes: options.read('nodes', nodeRange),
    tasks: options.read('ntasks', positive),
    tasksPerNode: options.read('ntasks-per-node', positive),
    tasksPerGpu: options.read('ntasks-per-gpu', positive),
    cpusPerTask: options.read('cpus-per-task', positive),
    cpusPerGpu: options.read('cpus-per-gpu', positive),
    gpus: total?.count,
    gpusPerNode: onNode?.count,
    gpusPerTask: perTask?.count,
    gpuModel: total?.type ?? onNode?.type ?? perTask?.type,
    others: gres.filter(({ name }) => name !== 'gpu'),
  };
}

/** The one that counts. Two in the same place contradict each other. */
export function memoryOptionOf(options: Options): { name: string; bytes: number } | undefined {
  const last = options.last(...MEMORY_OPTIONS);
  if (!last) return undefined;
  const placeOf = (origin = ''): string => origin.replace(/:\d+$|_.*/, '');
  const rival = MEMORY_OPTIONS.map((name) => options.last(name)).find(
    (other) => other && other !== last && placeOf(other.origin) === placeOf(last.origin),
  );
  if (rival) options.refuse(last.name, `cannot be combined with --${rival.name}`);
  return { name: last.name, bytes: options.read(last.name, memoryBytes) ?? 0 };
}

function memoryOf(options: Options, { cpus, gpus }: Pick<Size, 'cpus' | 'gpus'>): number {
  const { name = 'mem', bytes = 0 } = memoryOptionOf(options) ?? {};
  if (name === 'mem-per-gpu' && gpus === 0) options.refuse(name, 'needs GPUs, and none is asked for');
  return (
    bytes && Math.max(LEAST_MEMORY_BYTES, bytes * ({ 'mem-per-cpu': cpus, 'mem-per-gpu': gpus }[name] ?? 1))
  );
}

function sizeOn(nodes: number, counts: Counts, options: Options): Size {
  const { tasksPerNode, tasksPerGpu, cpusPerTask = 1, cpusPerGpu = 0, gpusPerTask = 0 } = counts;
  const askedGpus = counts.gpusPerNode ?? Math.ceil((counts.gpus ?? 0) / nodes);
  const allGpus = counts.gpus ?? askedGpus * nodes;
  const implied = tasksPerNode
    ? tasksPerNode * nodes
    : (tasksPerGpu ?? 0) * allGpus || (gpusPerTask && Math.ceil(allGpus / gpusPerTask));
  const tasks = counts.tasks ?? (implied || nodes);
  const tasksOnNode = Math.ceil(tasks / nodes);
  const gpus = Math.max(
    askedGpus,
    gpusPerTask * tasksOnNode,
    tasksPerGpu ? Math.ceil(tasksOnNode / tasksPerGpu) : 0,
  );
  const forTasks = cpusPerTask * (options.has('overcommit') ? 1 : tasksOnNode);
  const cpus = Math.max(forTasks, cpusPerGpu * gpus, options.read('mincpus', positive) ?? 0);
  return { nodes, tasks, cpus, gpus, memoryBytes: memoryOf(options, { cpus, gpus }) };
}

function holds({ capacity, gpus }: NodeSummary, size: Size): boolean {
  return (
    capacity.cpuMillis >= size.cpus * 1000 &&
    capacity.memoryBytes >= size.memoryBytes &&
    gpus.length >= size.gpus
  );
}

function nodeRangeOf(counts: Counts, options: Options, namedNodes: number): { least: number; most: number } {
  const { nodes, tasks, tasksPerNode, gpus, gpusPerNode } = counts;
  const needed = Math.max(
    tasks && tasksPerNode ? Math.ceil(tasks / tasksPerNode) : 1,
    gpus && gpusPerNode ? Math.ceil(gpus / gpusPerNode) : 1,
  );
  if (nodes && nodes.most < needed) options.refuse('nodes', `the other options need ${needed} nodes`);
  // Slurm too takes no more nodes than there are tasks.
  const least = Math.min(Math.max(nodes?.least ?? namedNodes, needed), tasks ?? Infinity);
  if (least > MAX_NODES) refuse(`--nodes: must be at most ${MAX_NODES}`);
  if (namedNodes > 0 && least > namedNodes)
    options.refuse('nodelist', `names ${namedNodes} of the ${least} nodes; name all, or none`);
  const most = Math.min(nodes?.most ?? MAX_NODES, tasks ?? gpus ?? least, namedNodes || MAX_NODES);
  return { least, most: options.has('array') ? least : most };
}

/** The fewest nodes that can hold the job. `eligible` is asked only if there is a choice. */
export async function sizeOf(
  options: Options,
  counts: Counts,
  { namedNodes, eligible }: { namedNodes: number; eligible(): Promise<NodeSummary[]> },
): Promise<Size> {
  const { least, most } = nodeRangeOf(counts, options, namedNodes);
  const nodes = most > least ? await eligible() : [];
  for (let count = least; count <= Math.min(most, nodes.length); count++) {
    const size = sizeOn(count, counts, options);
    if (nodes.filter((node) => holds(node, size)).length >= count) return size;
  }
  return sizeOn(least, counts, options);
}

/** For `--exclusive`: all cores and GPUs of the commonest kind of node that suits, and the nodes that would have some left. */
export function wholeNodesOf(
  size: Size,
  eligible: NodeSummary[],
): { size: Size; cpuMillis: number; larger: string[] } | undefined {
  const kinds = new Map<string, { cpuMillis: number; gpus: number; count: number }>();
  for (const { capacity, gpus } of eligible.filter((node) => holds(node, size))) {
    const key = `${capacity.cpuMillis} ${gpus.length}`;
    kinds.set(key, {
      cpuMillis: capacity.cpuMillis,
      gpus: gpus.length,
      count: (kinds.get(key)?.count ?? 0) + 1,
    });
  }
  // A job that asks for no GPU keeps none from others, if it can.
  const wastes = ({ gpus }: { gpus: number }): number => Number(gpus > 0 && size.gpus === 0);
  const [kind] = [...kinds.values()]
    .filter(({ count }) => count >= size.nodes)
    .sort((a, b) => wastes(a) - wastes(b) || b.count - a.count || a.cpuMillis - b.cpuMillis);
  if (!kind) return undefined;
  const { cpuMillis, gpus } = kind;
  const larger = eligible.filter((node) => node.capacity.cpuMillis > cpuMillis || node.gpus.length > gpus);
  return {
    size: { ...size, cpus: Math.floor(cpuMillis / 1000), gpus },
    cpuMillis,
    larger: larger.map(({ name }) => name),
  };
}

/** How many of the tasks each node has. */
export function spread(tasks: number, nodes: number): number[] {
  return Array.from({ length: nodes }, (_, at) => Math.floor(tasks / nodes) + Number(at < tasks % nodes));
}
