// The experiment of Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
import { seededRandom } from './random.js';

export type TraceRow = Record<string, string>;

const MAX_ARRIVED = 1.3;

function gpuMillisOf(task: TraceRow): number {
  return Number(task.num_gpu) * Number(task.gpu_milli);
}

/** The list shuffled, then random draws from it up to 130% of capacity. Each task is named by its position. */
export function arrivals(list: readonly TraceRow[], capacityMillis: number, seed: number): TraceRow[] {
  const random = seededRandom(seed);
  const sorted = list.toSorted((a, b) => String(a.name).localeCompare(String(b.name)));
  const left = [...sorted];
  const tasks = sorted.flatMap(() => left.splice(random(left.length), 1));
  let arrivedMillis = tasks.reduce((sum, task) => sum + gpuMillisOf(task), 0);
  if (!(arrivedMillis > 0)) throw new Error('the task list asks for no GPUs');
  for (let task = sorted[random(sorted.length)]; task; task = sorted[random(sorted.length)]) {
    arrivedMillis += gpuMillisOf(task);
    if (arrivedMillis > capacityMillis * MAX_ARRIVED) break;
    tasks.push(task);
  }
  return tasks.map((task, position) => ({ ...task, name: String(position) }));
}

/** The percentage of GPUs allocated, averaged over the steps whose arrived demand rounds to this percentage. */
export function allocatedAt(
  arrivedPercent: number,
  tasks: readonly TraceRow[],
  placed: ReadonlySet<string | undefined>,
  capacityMillis: number,
): number {
  let arrivedMillis = 0;
  let allocatedMillis = 0;
  const percents: number[] = [];
  for (const task of tasks) {
    arrivedMillis += gpuMillisOf(task);
    if (placed.has(task.name)) allocatedMillis += gpuMillisOf(task);
    if (Math.round((100 * arrivedMillis) / capacityMillis) !== arrivedPercent) continue;
    percents.push((100 * allocatedMillis) / capacityMillis);
  }
  return mean(percents);
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}
