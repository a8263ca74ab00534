// The variables that a job is submitted with.
import { hostname } from 'node:os';
import { countIndexes, type IndexRange } from '#contracts';
import { variablesIn } from '../../export-environment.js';
import { loginName } from '../job-ids.js';
import { refuse } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { CLUSTER_NAME, DEFAULT_PARTITION } from '../partitions.js';
import { memoryOptionOf, spread, type Counts, type Size } from './size.js';

export type Variables = Record<string, string>;

/** Each is set only if its option is given, and to what was typed. */
const ECHOED = {
  comment: 'SLURM_JOB_COMMENT',
  constraint: 'SLURM_JOB_CONSTRAINTS',
  'cpus-per-gpu': 'SLURM_CPUS_PER_GPU',
  'cpus-per-task': 'SLURM_CPUS_PER_TASK',
  dependency: 'SLURM_JOB_DEPENDENCY',
  distribution: 'SLURM_DISTRIBUTION',
  'gpu-bind': 'SLURM_GPU_BIND',
  gpus: 'SLURM_GPUS',
  'gpus-per-node': 'SLURM_GPUS_PER_NODE',
  'gpus-per-task': 'SLURM_GPUS_PER_TASK',
  'ntasks-per-gpu': 'SLURM_NTASKS_PER_GPU',
  'ntasks-per-node': 'SLURM_NTASKS_PER_NODE',
  qos: 'SLURM_JOB_QOS',
  reservation: 'SLURM_JOB_RESERVATION',
  wckey: 'SLURM_WCKEY',
};
const MEMORY_VARIABLES: Variables = {
  mem: 'SLURM_MEM_PER_NODE',
  'mem-per-cpu': 'SLURM_MEM_PER_CPU',
  'mem-per-gpu': 'SLURM_MEM_PER_GPU',
};

/** Those that have a value, as text. */
export function defined(values: Record<string, string | number | false | undefined>): Variables {
  const entries = Object.entries(values).filter(([, value]) => value !== undefined && value !== false);
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

/** Such as `2(x3),1`. */
export function formatPerNode(counts: readonly number[]): string {
  const runs: [count: number, times: number][] = [];
  for (const count of counts) {
    const last = runs.at(-1);
    if (last?.[0] === count) last[1]++;
    else runs.push([count, 1]);
  }
  return runs.map(([count, times]) => (times > 1 ? `${count}(x${times})` : count)).join();
}

/** What is known of a job before it is placed. These are in the ledger. */
export function jobVariablesOf(options: Options, counts: Counts, size: Size): Variables {
  const memory = memoryOptionOf(options);
  // Libraries take a job that says how many tasks it has for one whose processes srun starts.
  const tasks =
    !!(counts.tasks ?? counts.tasksPerNode ?? counts.tasksPerGpu ?? size.tasks > size.nodes) && size.tasks;
  return defined({
    ...Object.fromEntries(Object.entries(ECHOED).map(([option, name]) => [name, options.text(option)])),
    ...(memory && { [MEMORY_VARIABLES[memory.name] ?? '']: Math.ceil(memory.bytes / 2 ** 20) }),
    SLURM_CLUSTER_NAME: CLUSTER_NAME,
    SLURM_JOB_PARTITION: options.text('partition') ?? DEFAULT_PARTITION,
    SLURM_JOB_USER: loginName(),
    SLURM_NPROCS: tasks,
    SLURM_NTASKS: tasks,
    SLURM_OVERCOMMIT: options.has('overcommit') && 1,
    SLURM_SUBMIT_DIR: process.cwd(),
    SLURM_SUBMIT_HOST: hostname(),
    SLURM_TASKS_PER_NODE: formatPerNode(spread(size.tasks, size.nodes)),
  });
}

export function arrayVariablesOf(ranges: readonly IndexRange[]): Variables {
  const starts = ranges.map(([start]) => start);
  const [first = 0, second = first + 1] = starts;
  const isStepped =
    countIndexes(ranges) === ranges.length &&
    starts.every((start, at) => start === first + at * (second - first));
  return defined({
    SLURM_ARRAY_TASK_COUNT: countIndexes(ranges),
    SLURM_ARRAY_TASK_MIN: first,
    SLURM_ARRAY_TASK_MAX: (ranges.at(-1)?.[1] ?? 1) - 1,
    SLURM_ARRAY_TASK_STEP: isStepped ? second - first : 1,
  });
}

/** What `--export` says: whether all variables go along, and those that it names. */
export function exportsOf(options: Options): { all: boolean; named: Variables } {
  const parse = (typed: string): { all: boolean; named: Variables } => {
    const items = typed.match(/(?:"[^"]*"|'[^']*'|[^,])+/g) ?? [];
    const named = items
      .filter((item) => !/^(all|none|nil)$/i.test(item))
      .flatMap((item) => {
        const [, name = '', value] = /^([^=]*)(?:=(.*))?$/s.exec(item) ?? [];
        if (!/^[A-Za-z_]\w*$/.test(name))
          refuse(`${JSON.stringify(name)} is not a variable's name; put a value that has commas in quotes`);
        if (name.startsWith('BERTH_')) refuse(`${name} is Berth's own, and never goes along`);
        if (value !== undefined) return [[name, value.replace(/^(["'])(.*)\1$/s, '$2')] as const];
        return Object.entries(variablesIn(process.env, (other) => other === name));
      });
    return { all: items.some((item) => /^all$/i.test(item)), named: Object.fromEntries(named) };
  };
  return options.read('export', parse) ?? { all: true, named: {} };
}
