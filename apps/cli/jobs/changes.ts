/** What `update`, `hold`, `release` and `signal` share: going through jobs, and telling what became of each. */
import type { BerthClient } from '#client';
import {
  BerthError,
  counted,
  formatBytes,
  formatDemand,
  formatDuration,
  formatList,
  type JobDetail,
  type JobSpec,
  type Result,
  type Unreached,
} from '#contracts';
import { connect } from '../connect.js';
import { EXIT, report } from '../output/errors.js';
import { note, print, printJson } from '../output/print.js';

export interface Change {
  send(client: BerthClient, job: string): Promise<Result<'job.update'>>;
  describe(before: JobDetail, after: JobDetail, unreached?: Unreached): string;
}

/** A job that is refused does not keep the others from changing. With `json`, prints the jobs as they are then. */
export async function changeJobs(typed: string[], json: boolean | undefined, change: Change): Promise<void> {
  const client = await connect();
  const changed: JobDetail[] = [];
  for (const each of typed) {
    try {
      const job = await client.findJob(each);
      const before = await client.query('job.get', { job });
      const { notice, unreached } = await change.send(client, job);
      const after = await client.query('job.get', { job });
      changed.push(after);
      if (!json) await print(change.describe(before, after, unreached));
      if (notice) note(`${job}: ${notice}`);
      if (unreached) reportUnreached(job, unreached, 'did not get the new timeout');
    } catch (error) {
      if (!(error instanceof BerthError) || error.retryable) throw error;
      report(error);
    }
  }
  if (json) await printJson(changed);
}

export function reportUnreached(job: string, { tasks, nodes }: Unreached, missed: string): void {
  const cause = `Berth on ${formatList(nodes)} is too old, and needs an upgrade`;
  note(`${counted(tasks, 'running task')} of ${job} ${missed}: ${cause}`);
  process.exitCode = EXIT.failure;
}

/** For the tasks of dead nodes. */
export function describeOutOfContact({ lost }: JobDetail, what: string): string[] {
  if (!lost) return [];
  return lost === 1
    ? [`1 task is out of contact, and gets ${what} only if its worker returns.`]
    : [`${lost} tasks are out of contact, and get ${what} only if their workers return.`];
}

function ofRunning(running: number, one: string, several: string): string[] {
  if (running === 0) return [];
  return [running === 1 ? `The running task ${one}.` : `The ${running} running tasks ${several}.`];
}

interface Setting {
  name: string;
  valueOf(spec: JobSpec): string;
  /** What the change means for the tasks that run. */
  effect?(running: number, after: JobDetail, before: JobSpec): string[];
}

const orNone = (value: number | undefined, format: (value: number) => string = String): string =>
  value === undefined ? 'none' : format(value);

function effectOfTimeout(running: number, { spec: { timeoutMs } }: JobDetail, before: JobSpec): string[] {
  if (timeoutMs === undefined) return ofRunning(running, 'has none either', 'have none either');
  const effect = ofRunning(
    running,
    'has it too, counted from its start',
    'have it too, each counted from its start',
  );
  if (running === 0 || timeoutMs > (before.timeoutMs ?? Infinity)) return effect;
  return [
    ...effect,
    `${running === 1 ? 'If it has' : 'One that has'} run that long${running === 1 ? ', it' : ''} ends now.`,
  ];
}

const SETTINGS: Setting[] = [
  { name: 'priority', valueOf: ({ priority }) => String(priority) },
  { name: 'timeout', valueOf: ({ timeoutMs }) => orNone(timeoutMs, formatDuration), effect: effectOfTimeout },
  {
    name: 'max-running',
    valueOf: ({ maxRunning }) => orNone(maxRunning),
    effect: (running, { spec: { maxRunning = Infinity } }) =>
      running > maxRunning
        ? [`The ${running} running tasks go on, and no other starts until fewer than ${maxRunning} run.`]
        : [],
  },
  {
    name: 'max-failures',
    valueOf: ({ maxFailures }) => orNone(maxFailures),
    effect: (_, { cancellation, tasks }) =>
      cancellation?.reason === 'max-failures'
        ? [`With ${counted(tasks.failed, 'failed task')} it has reached that, so the rest are cancelled.`]
        : [],
  },
  {
    name: 'resources',
    valueOf: ({ demand }) => formatDemand(demand) || 'none',
    effect: (running) => ofRunning(running, 'keeps what it has', 'keep what they have'),
  },
  { name: 'max-memory', valueOf: ({ maxMemoryBytes }) => orNone(maxMemoryBytes, formatBytes) },
];

export function describeUpdate(before: JobDetail, after: JobDetail, unreached?: Unreached): string {
  const lines = SETTINGS.flatMap(({ name, valueOf, effect }) => {
    const [was, is] = [valueOf(before.spec), valueOf(after.spec)];
    if (was === is) return [];
    const isTimeout = name === 'timeout';
    const running = before.tasks.running - (isTimeout ? (unreached?.tasks ?? 0) + (before.lost ?? 0) : 0);
    const remarks = [
      ...(effect?.(Math.max(0, running), after, before.spec) ?? []),
      ...(isTimeout ? describeOutOfContact(before, 'it') : []),
    ];
    return [[`${after.id}: ${name} changed from ${was} to ${is}.`, ...remarks].join(' ')];
  });
  return lines.join('\n') || `${after.id} is unchanged: it has these values already.`;
}

export function describeHold(before: JobDetail, { id, tasks }: JobDetail): string {
  if (before.held) return `${id} was held already.`;
  const waiting =
    tasks.waiting > 0
      ? `${counted(tasks.waiting, 'task')} will not start until "berth release ${id}".`
      : `No task waits, and none will run again until "berth release ${id}".`;
  return [`${id} is held.`, waiting, ...ofRunning(tasks.running, 'goes on', 'go on')].join(' ');
}

export function describeRelease({ held, tasks }: JobDetail, { id, blocked }: JobDetail): string {
  if (!held) return `${id} was not held.`;
  const free = tasks.waiting - (blocked ?? 0);
  return [
    `${id} is released.`,
    ...(free > 0 ? [`${counted(free, 'task')} may start.`] : []),
    ...(blocked
      ? [`${counted(blocked, 'task')} still ${blocked === 1 ? 'waits' : 'wait'} for other jobs.`]
      : []),
  ].join(' ');
}
