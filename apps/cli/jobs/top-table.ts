import { counted, formatAge, formatBytes, formatCores, formatList, formatMillis } from '#contracts';
import type { GpuReading, RunningTask } from '#contracts';
import { shortened } from '../output/format.js';
import type { Columns } from '../output/table.js';

const UNKNOWN = '?';
const WHOLE_CARD = '*';

const FIGURES = {
  cpu: ({ used }) => used?.cpuMillis,
  memory: ({ used }) => used?.memoryBytes,
  gpu: ({ used }) => used?.gpu?.utilizationPercent,
} satisfies Record<string, (task: RunningTask) => number | undefined>;

export type TopOrder = 'job' | keyof typeof FIGURES;
export const TOP_ORDERS = ['job', ...Object.keys(FIGURES)] as TopOrder[];

/** Jobs in the order in which they come. By a figure, the highest is first and the unknown last. */
export function sortTasks(tasks: RunningTask[], order: TopOrder): RunningTask[] {
  const ranks = new Map([...new Set(tasks.map(({ job }) => job))].map((job, rank) => [job, rank]));
  const rankOf = ({ job }: RunningTask): number => ranks.get(job) ?? 0;
  const figureOf = (task: RunningTask): number => (order === 'job' ? 0 : (FIGURES[order](task) ?? -1));
  return [...tasks].sort((a, b) => figureOf(b) - figureOf(a) || rankOf(a) - rankOf(b) || a.task - b.task);
}

function shown(figure: number | undefined, format: (figure: number) => string): string {
  return figure === undefined ? UNKNOWN : format(figure);
}

function markOf({ used }: RunningTask, figure: NonNullable<GpuReading['wholeCard']>[number]): string {
  return used?.gpu?.wholeCard?.includes(figure) ? WHOLE_CARD : '';
}

function formatGpu(task: RunningTask): string | undefined {
  const { used, reserved } = task;
  if (reserved.gpuMillis === undefined) return undefined;
  const busy = shown(used?.gpu?.utilizationPercent, (percent) => `${percent}%`);
  return `${busy}${markOf(task, 'utilization')}/${formatMillis(reserved.gpuMillis)}`;
}

function formatGpuMemory(task: RunningTask): string | undefined {
  const { used, reserved } = task;
  if (reserved.gpuMillis === undefined) return undefined;
  const of = reserved.gpuMemoryBytes ? `/${formatBytes(reserved.gpuMemoryBytes)}` : '';
  return `${shown(used?.gpu?.memoryBytes, formatBytes)}${markOf(task, 'memory')}${of}`;
}

/** The figures come before the names, since a narrow terminal cuts the end of a line. */
export const topColumns: Columns<RunningTask> = {
  JOB: (task) => task.job,
  TASK: (task) => task.task,
  CPU: ({ used, reserved }) => `${shown(used?.cpuMillis, formatCores)}/${formatMillis(reserved.cpuMillis)}`,
  MEMORY: ({ used, reserved: { memoryBytes } }) =>
    `${shown(used?.memoryBytes, formatBytes)}/${memoryBytes ? formatBytes(memoryBytes) : '-'}`,
  GPU: formatGpu,
  'GPU MEMORY': formatGpuMemory,
  TIME: ({ startedAtMs }) => (startedAtMs === undefined ? '-' : formatAge(Date.now() - startedAtMs)),
  NODE: (task) => task.node,
  OWNER: (task) => task.owner,
  PROJECT: (task) => task.project,
  NAME: (task) => task.jobName && shortened(task.jobName, 30),
};

const CAUSES: Record<NonNullable<RunningTask['unknown']>, (nodes: string, tasks: number) => string> = {
  'no-answer': (nodes) => `no answer came from ${nodes}`,
  'old-worker': (nodes) => `Berth on ${nodes} is too old to measure, and needs an upgrade`,
  lost: (nodes) => `the cluster has lost contact with ${nodes}`,
  'no-process': (_, tasks) => `${counted(tasks, 'task is', 'tasks are')} just starting or ending`,
};

/** What the marks in the table mean. */
export function legendOf(tasks: RunningTask[]): string[] {
  const lines = Object.entries(CAUSES).flatMap(([cause, tell]) => {
    const nodes = tasks.filter(({ unknown }) => unknown === cause).map(({ node }) => node);
    return nodes.length > 0 ? `${UNKNOWN} ${tell(formatList([...new Set(nodes)]), nodes.length)}` : [];
  });
  const lacksGpuFigure = ({ used, reserved }: RunningTask): boolean =>
    !!used &&
    reserved.gpuMillis !== undefined &&
    (used.gpu?.utilizationPercent === undefined || used.gpu.memoryBytes === undefined);
  if (tasks.some(lacksGpuFigure))
    lines.push(`${UNKNOWN} nvidia-smi gives no such figure for this GPU, or the GPU is a stand-in`);
  if (tasks.some(({ used }) => used?.gpu?.wholeCard))
    lines.push(`${WHOLE_CARD} the figure is that of the whole card, which the task shares`);
  return lines;
}
