import { type Demand, type GpuRequest, gpuRequest, MAX_BYTES, MAX_MILLIS } from '#contracts';
import { type NodeInfo, WHOLE_GPU_MILLIS } from '#domain/fit';
import { readCsv } from './csv-file.js';
import type { CsvRow } from './csv-row.js';

const MIB = 2 ** 20;
const NO_LABELS = {};
const MAX_GPUS = 128;
const TOTAL = /^(?:(?:grand |sub)?totals?|sum):?$/i;
const NODES = { required: ['sn', 'cpu_milli', 'memory_mib', 'gpu', 'model'], maxRows: 100_000 } as const;
const TASKS = {
  required: ['name', 'cpu_milli', 'memory_mib', 'num_gpu', 'gpu_milli'],
  optional: ['gpu_spec'],
  maxRows: 1_000_000,
} as const;

export interface Task {
  readonly name: string;
  readonly row: number;
  readonly demand: Demand;
}

export function readNodes(file: string): Promise<NodeInfo[]> {
  const rows = new Map<string, number>();
  const spellings = new Map<string, string>();
  const hostOf = hostReader('sn');
  return readCsv(file, NODES, (row): NodeInfo => {
    const name = row.requiredText('sn');
    if (rows.has(name)) throw row.error('sn', `row ${rows.get(name)} has a node of this name`);
    rows.set(name, row.number);
    const free = hostOf(row);
    const typed = row.text('model');
    const model = spellings.get(typed.toLowerCase()) ?? typed;
    spellings.set(typed.toLowerCase(), model);
    const length = row.wholeNumber('gpu', MAX_GPUS, model ? undefined : 0);
    const gpu = { model, memoryBytes: 0, freeMillis: WHOLE_GPU_MILLIS };
    const gpus = Array.from({ length }, (_, index) => ({ ...gpu, index }));
    return { name, labels: NO_LABELS, free, freeTasks: Infinity, gpus, empty: true };
  });
}

/** Names may repeat: a list drawn from a trace has the same task many times. */
export function readTasks(file: string): Promise<Task[]> {
  const hostOf = hostReader('name');
  return readCsv(file, TASKS, (row) => ({
    name: row.requiredText('name'),
    row: row.number,
    demand: { ...hostOf(row), gpu: gpuOf(row) },
  }));
}

/** Reads cores and memory, and refuses a row of totals, which would pass for one huge node or task. */
function hostReader<Name extends string>(
  name: Name,
): (row: CsvRow<Name | 'cpu_milli' | 'memory_mib'>) => Pick<Demand, 'cpuMillis' | 'memoryBytes'> {
  let sumMillis = 0;
  return (row) => {
    const cpuMillis = row.wholeNumber('cpu_milli', MAX_MILLIS);
    if (cpuMillis === sumMillis && TOTAL.test(row.text(name))) {
      throw row.error(name, 'this row adds up the rows above; remove it');
    }
    sumMillis += cpuMillis;
    return { cpuMillis, memoryBytes: row.wholeNumber('memory_mib', MAX_BYTES / MIB) * MIB };
  };
}

function gpuOf(row: CsvRow<'num_gpu' | 'gpu_milli' | 'gpu_spec'>): GpuRequest | undefined {
  const count = row.wholeNumber('num_gpu', MAX_GPUS, 0);
  const shareMillis = row.wholeNumber('gpu_milli', WHOLE_GPU_MILLIS, count > 0 ? WHOLE_GPU_MILLIS : 0);
  if (count === 0) {
    // A whole share of no GPUs is a column filled down; a fraction of none is a request that would be lost.
    if (shareMillis % WHOLE_GPU_MILLIS !== 0) throw row.error('num_gpu', 'must be 1 for part of a GPU');
    return undefined;
  }
  if (shareMillis === 0) throw row.error('gpu_milli', `must be 1 to 1000 when num_gpu is ${count}`);
  const typed = row.text('gpu_spec').split(/[|,;]/);
  const models = [...new Set(typed.map((model) => model.trim()).filter(Boolean))];
  const { data, error } = gpuRequest.safeParse({ count, shareMillis, ...(models.length > 0 && { models }) });
  if (data) return data;
  const [issue] = error.issues;
  throw row.error(issue?.path[0] === 'models' ? 'gpu_spec' : 'gpu_milli', issue?.message ?? error.message);
}
