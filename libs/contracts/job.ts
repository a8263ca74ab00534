import { z } from 'zod';
import { commandOf } from './command-line.js';
import {
  demand,
  demandFields,
  demandOf,
  memory,
  strategy,
  strategyInput,
  type DemandRequest,
} from './demand.js';
import { dependencies, dependenciesOf, dependencyFields } from './dependency.js';
import { imageInput, mountsInput } from './image-input.js';
import { imageSpec, type ImageSpec } from './image.js';
import { arrayInput, countIndexes, indexSet, tasksOf, type IndexRange } from './indexes.js';
import { LIMITS } from './limits.js';
import { count, dictionary, name, projectName, sha256, text, variableName } from './names.js';
import { outputPattern, outputPatternProblem } from './output-pattern.js';
import { durationMs, formatDuration } from './quantity.js';
import { signalTarget, warning, warningInput } from './signal.js';
import { parameters, placeholderProblems, rowOf } from './sweeps/index.js';

export const jobState = z.enum(['PENDING', 'RUNNING', 'SUCCEEDED', 'FAILED', 'CANCELLED']);
export type JobState = z.infer<typeof jobState>;

const terminalSize = z.int().min(1).max(65_535);
export const terminal = z.strictObject({ columns: terminalSize, rows: terminalSize });
export type Terminal = z.infer<typeof terminal>;

/** Of a job that runs some tasks of an earlier one again, under their own indexes. */
export const retryOf = z.strictObject({
  job: z.string(),
  /** The first job of the line, which was no retry, and how many tasks it had. */
  original: z.string(),
  originalTasks: count,
});

export const jobSpec = z.strictObject({
  name: z.string().optional(),
  /** With an image, what follows its entry point. Empty, the image's own command runs. */
  command: z.array(z.string()),
  image: imageSpec.optional(),
  env: z.record(z.string(), z.string()).optional(),
  cwd: z.string().optional(),
  /** The digest of a shipped folder. `cwd` is then relative to it. */
  workdir: sha256.optional(),
  /** The submitter's `PATH` and the like. Search paths go ahead of the worker's. */
  toolchain: z.record(z.string(), z.string()).optional(),
  /** The digest of the submitter's whole environment, which is stored beside the ledger. */
  environment: sha256.optional(),
  /** Globs for what is kept of a shipped folder. Absent, all that is new or changed; empty, nothing. */
  collect: z.array(z.string()).optional(),
  /** A pattern for files on the node that get the output too. */
  output: z.string().optional(),
  /** Its submitter follows all the output, so a task that gets too far ahead waits. */
  attached: z.literal(true).optional(),
  /** Its submitter writes its standard input, perhaps by typing at a terminal. Otherwise that is empty. */
  stdin: z.literal([true, 'terminal']).optional(),
  /** It runs on a terminal, which starts at this size. */
  pty: terminal.optional(),
  /** Each task is given a free port. */
  port: z.literal(true).optional(),
  /** Each attempt is given a token with which it can call the cluster about this job. */
  jobToken: z.literal(true).optional(),
  /** Names only: the worker resolves them. */
  secrets: z.array(z.string()).optional(),
  demand,
  /** How many tasks: the size of the array or gang. */
  tasks: count,
  /** Absent when they count from 0. */
  indexes: indexSet.optional(),
  /** Of a sweep: the table, stored beside the ledger, whose row of the same index each task gets. */
  parameters: parameters.optional(),
  /** At most this many of its tasks run at once. */
  maxRunning: count.optional(),
  /** Once this many tasks have failed for good, the rest are cancelled. */
  maxFailures: count.optional(),
  /** By id. Until they are met, its tasks are blocked. */
  dependencies: dependencies.optional(),
  retryOf: retryOf.optional(),
  /** Present when the tasks start, fail and restart together. */
  gang: strategy.optional(),
  /** When task 0 of the gang succeeds, the others are stopped, and the gang has succeeded. */
  endsWithLeader: z.literal(true).optional(),
  group: z.string().optional(),
  bundle: count.optional(),
  /** Higher goes first, within its project. */
  priority: z.int(),
  /** Its tasks may be stopped for more urgent work, and then wait again. */
  preemptible: z.literal(true).optional(),
  retries: count,
  timeoutMs: count.optional(),
  warning: warning.optional(),
  /** Between SIGTERM and SIGKILL on cancel and timeout. */
  graceMs: count,
  /** The job asked for that grace period, so a drain gives it too. */
  ownGrace: z.literal(true).optional(),
  maxMemoryBytes: count.optional(),
  atMostOnce: z.literal(true).optional(),
  /** How long a task may run unheard. Absent, the cluster's default holds. */
  leaseMs: count.optional(),
  /** Its tasks have no lease: they are never paused, and run again as soon as their node is dead. */
  allowOverlap: z.literal(true).optional(),
});
export type JobSpec = z.infer<typeof jobSpec>;

/** A checked submission, before gcs fills in the project and looks up named claims and parents. */
export interface JobRequest {
  project?: string;
  /** It is held from the start. */
  hold?: boolean;
  spec: Omit<JobSpec, 'demand'> & { demand: DemandRequest };
}

const argument = text(LIMITS.argumentBytes).refine(
  (value) =>
    value.length * 3 <= LIMITS.argumentBytes ||
    new TextEncoder().encode(value).length <= LIMITS.argumentBytes,
  `must be at most ${LIMITS.argumentBytes} bytes`,
);

export const lease = durationMs.refine(
  (amount) => amount >= LIMITS.shortestLeaseMs && amount <= LIMITS.longestLeaseMs,
  `must be from ${formatDuration(LIMITS.shortestLeaseMs)} to ${formatDuration(LIMITS.longestLeaseMs)}`,
);

/** One that can never match would cost a long job its results. */
const collectGlob = text(4096).refine(
  (glob) => !/^!?([/~]|$)|(^!?|\/)\.\.(\/|$)/.test(glob),
  'must be a path inside the shipped folder, from its top',
);

export const priority = z.int().min(-1e6).max(1e6);
export const taskLimit = count.max(LIMITS.arraySize);

export const jobFields = z.strictObject({
  command: z
    .array(argument, 'expected a list of arguments; to run a line through a shell, use "shell"')
    .min(1, 'must name a program')
    .optional(),
  /** A line for `/bin/sh -c`, in place of `command`. */
  shell: argument.min(1).optional(),
  /** The OCI image that its tasks run in. Without a command, the image's own runs. */
  image: imageInput.optional(),
  /** Runs in place of the image's entry point. Empty, the command runs by itself. */
  entrypoint: z.union([argument, z.array(argument)], 'expected a program, or a list of arguments').optional(),
  mounts: mountsInput.optional(),
  name: text(253).min(1).optional(),
  project: projectName.optional(),
  env: dictionary(variableName, argument, 1024).optional(),
  cwd: text(4096).min(1).optional(),
  /** `cwd` is only where the job was submitted from, so the folder that its image names goes first. */
  cwdIsDefault: z.boolean().optional(),
  workdir: sha256.optional(),
  toolchain: dictionary(variableName, argument).optional(),
  environment: sha256.optional(),
  collect: z.union([z.literal(false), z.array(collectGlob).max(LIMITS.entries)]).optional(),
  output: outputPattern.optional(),
  attached: z.boolean().optional(),
  stdin: z.union([z.boolean(), z.literal('terminal')], 'expected true, false or "terminal"').optional(),
  pty: terminal.optional(),
  port: z.boolean().optional(),
  jobToken: z.boolean().optional(),
  secrets: z.array(variableName).max(LIMITS.entries).optional(),
  ...demandFields,
  array: arrayInput.optional(),
  /** Makes a task for each row of an uploaded table, or for the rows that `array` selects. */
  parameters: parameters.optional(),
  maxRunning: taskLimit.min(1).optional(),
  maxFailures: taskLimit.min(1).optional(),
  ...dependencyFields,
  hold: z.boolean().optional(),
  gang: z.int().min(1).max(LIMITS.gangSize).optional(),
  strategy: strategyInput.optional(),
  endsWithLeader: z.boolean().optional(),
  group: name.optional(),
  bundle: count.optional(),
  priority: priority.optional(),
  preemptible: z.boolean().optional(),
  retries: count.max(LIMITS.retries).optional(),
  timeout: durationMs.refine((amount) => amount > 0, 'must be above zero').optional(),
  grace: durationMs.optional(),
  signal: warningInput.optional(),
  signalTo: signalTarget.optional(),
  maxMemory: memory.optional(),
  atMostOnce: z.boolean().optional(),
  lease: lease.optional(),
  allowOverlap: z.boolean().optional(),
});
type JobFields = z.output<typeof jobFields>;

const DEFAULT_GRACE_MS = 10_000;

const rangesOf = (job: JobFields): IndexRange[] => job.array ?? [[0, job.parameters?.rows ?? job.gang ?? 1]];
const hasSeveralTasks = (job: JobFields): boolean => countIndexes(rangesOf(job)) > 1;

const CONFLICTS: [field: keyof JobFields, applies: (job: JobFields) => boolean, cause: string][] = [
  ['command', (job) => !job.command && !job.shell && !job.image, 'is required'],
  ['command', (job) => job.command?.[0] === '' && !job.image, 'must name a program'],
  ['entrypoint', (job) => job.entrypoint !== undefined && !job.image, 'needs image'],
  [
    'entrypoint',
    (job) => !!job.image && job.entrypoint !== undefined && !commandOf(job)[0],
    'is empty, so the job needs a command',
  ],
  ['mounts', (job) => !!job.mounts?.length && !job.image, 'needs image'],
  ['shell', (job) => !!job.command && !!job.shell, 'cannot be combined with command'],
  ['gang', (job) => !!job.gang && !!job.array, 'cannot be combined with array'],
  ['gang', (job) => !!job.gang && !!job.parameters, 'cannot be combined with a sweep'],
  ['maxRunning', (job) => !!job.maxRunning && !!job.gang, 'cannot be combined with gang'],
  ['maxFailures', (job) => !!job.maxFailures && !!job.gang, 'cannot be combined with gang'],
  [
    'afterEach',
    (job) => !!job.afterEach?.length && !job.array && !job.parameters,
    'applies only to an array or a sweep, whose indexes it follows',
  ],
  ['strategy', (job) => !!job.strategy && !job.gang, 'applies only to a gang'],
  ['endsWithLeader', (job) => !!job.endsWithLeader && !job.gang, 'applies only to a gang'],
  ['signalTo', (job) => !!job.signalTo && !job.signal, 'needs signal'],
  ['bundle', (job) => job.bundle !== undefined && !job.group, 'applies only inside a group'],
  [
    'gpu',
    (job) => job.gpu === 0 && (!!job.gpuModel || !!job.gpuMemory),
    'is 0, but a GPU model or memory is asked for',
  ],
  ['maxMemory', (job) => (job.maxMemory ?? Infinity) < (job.memory ?? 0), 'must be at least memory'],
  [
    'maxMemory',
    (job) => job.maxMemory !== undefined && !job.memory,
    'needs memory, the amount to start from',
  ],
  ['retries', (job) => !!job.retries && !!job.atMostOnce, 'cannot be combined with atMostOnce'],
  ['preemptible', (job) => !!job.preemptible && !!job.atMostOnce, 'cannot be combined with atMostOnce'],
  [
    'preemptible',
    (job) => !!job.preemptible && !!job.group,
    'does not apply inside a group, whose room no other work can take',
  ],
  ['lease', (job) => !!job.lease && !!job.allowOverlap, 'cannot be combined with allowOverlap'],
  ['collect', (job) => !!job.collect && !job.workdir, 'applies only to a job with a workdir'],
  ['stdin', (job) => !!job.stdin && hasSeveralTasks(job), 'applies only to a single task'],
  ['pty', (job) => !!job.pty && hasSeveralTasks(job), 'applies only to a single task'],
  ['pty', (job) => !!job.pty && !!job.stdin, 'cannot be combined with stdin'],
  ['cwd', (job) => !job.workdir && !(job.cwd ?? '/').startsWith('/'), 'must be an absolute path'],
  [
    'cwd',
    (job) => !!job.workdir && /^\/|(^|\/)\.\.(\/|$)/.test(job.cwd ?? ''),
    'must be a path inside the workdir',
  ],
];

function* sweepProblems(job: JobFields): Generator<{ path: string[]; message: string }> {
  if (!job.parameters) return;
  const { rows, columns } = job.parameters;
  const last = (job.array?.at(-1)?.[1] ?? 0) - 1;
  if (last >= rows)
    yield {
      path: ['array'],
      message: `selects row ${last}, but the rows are numbered from 0 to ${rows - 1}`,
    };
  yield* placeholderProblems(job, rowOf(columns, []));
}

/** A shell's line is not for an entry point, which may well be a program such as `python`. */
function imageOf({ image, entrypoint, shell, mounts, cwdIsDefault }: JobFields): ImageSpec | undefined {
  return (
    image && {
      ...image,
      entrypoint: (entrypoint ?? shell) === undefined ? undefined : [],
      mounts: mounts?.length ? mounts : undefined,
      cwdIsDefault: cwdIsDefault || undefined,
    }
  );
}

export function jobRequestOf(job: JobFields, context: z.RefinementCtx): JobRequest {
  for (const [field, applies, message] of CONFLICTS) {
    if (applies(job)) context.addIssue({ code: 'custom', path: [field], message });
  }
  for (const problem of sweepProblems(job)) context.addIssue({ code: 'custom', ...problem });
  const stray = job.output && outputPatternProblem(job.output, job.parameters?.columns);
  if (stray) context.addIssue({ code: 'custom', path: ['output'], message: stray });
  return {
    project: job.project,
    hold: job.hold,
    spec: {
      name: job.name,
      command: commandOf(job),
      image: imageOf(job),
      env: job.env,
      cwd: job.cwd,
      workdir: job.workdir,
      toolchain: job.toolchain,
      environment: job.environment,
      collect: job.collect === false ? (job.workdir === undefined ? undefined : []) : job.collect,
      output: job.output,
      attached: job.attached || undefined,
      stdin: job.stdin || undefined,
      pty: job.pty,
      port: job.port || undefined,
      jobToken: job.jobToken || undefined,
      secrets: job.secrets,
      demand: demandOf(job, 1000),
      ...tasksOf(rangesOf(job)),
      parameters: job.parameters,
      maxRunning: job.maxRunning,
      maxFailures: job.maxFailures,
      dependencies: dependenciesOf(job),
      gang: job.gang ? (job.strategy ?? 'PACK') : undefined,
      endsWithLeader: job.endsWithLeader || undefined,
      group: job.group,
      bundle: job.bundle,
      priority: job.priority ?? 0,
      preemptible: job.preemptible || undefined,
      retries: job.retries ?? 0,
      timeoutMs: job.timeout,
      warning: job.signal && { ...job.signal, to: job.signalTo },
      graceMs: job.grace ?? DEFAULT_GRACE_MS,
      ownGrace: job.grace === undefined ? undefined : true,
      maxMemoryBytes: job.maxMemory,
      atMostOnce: job.atMostOnce || undefined,
      leaseMs: job.lease,
      allowOverlap: job.allowOverlap || undefined,
    },
  };
}

export const jobInput = jobFields.transform(jobRequestOf);
export type JobInput = z.input<typeof jobInput>;

/** Whether people tell its tasks apart by index: also one task that was picked from an array. */
export function isIndexed({ tasks, indexes, retryOf: retry, parameters: table }: JobSpec): boolean {
  return (retry?.originalTasks ?? tasks) > 1 || indexes !== undefined || table !== undefined;
}

export const jobShape = z.enum(['array', 'gang']);

/** Nothing for a single task. Only an array is throttled, so that tells one whose only index is 0. */
export function shapeOf(spec: JobSpec): z.infer<typeof jobShape> | undefined {
  if (spec.gang) return 'gang';
  return isIndexed(spec) || spec.maxRunning ? 'array' : undefined;
}

/** What `job.update` and `job.retry` take to change a task's resources. */
export const resourceChange = z.strictObject({ ...demandFields, maxMemory: memory.optional() });
export type ResourceChange = z.output<typeof resourceChange>;
