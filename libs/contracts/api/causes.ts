// How an ending or a cancellation is told, by `berth why`, `berth tasks`, `berth run` and the dashboard alike.
// Each is what follows the subject of a sentence. Given `several`, it agrees with a plural.
import type { RelatedJob } from './tasks.js';
import type { WorkReference } from './waiting.js';
import type { Ending, TaskCounts } from '../attempt.js';
import type { Cancellation, UnmetDependency } from '../dependency.js';
import type { PreemptionRule } from '../preemption.js';
import { counted } from '../wording.js';

const FATES: Record<Exclude<Ending['reason'], 'EXITED'>, string> = {
  OOM: 'was killed for memory',
  TIMEOUT: 'ran past its timeout',
  NODE_LOST: 'was lost with its node',
  START_FAILED: 'could not start',
  DECLINED: 'was declined by the worker',
  CANCELLED: 'was cancelled',
  DRAINED: 'was stopped by a drain',
  GANG_STOPPED: 'was stopped with its gang',
  GROUP_MOVED: 'was stopped to move its group',
  PREEMPTED: 'was preempted',
  REQUEUED: 'was stopped on request to run again',
};

const PREEMPTION_RULES: Record<PreemptionRule, string> = {
  guarantee: "which is within its project's guarantee",
  priority: 'which has a higher priority',
  share: 'which was further below its share',
  backfill: 'which had reserved that room',
};

const OUTCOMES = { SUCCEEDED: 'succeeded', FAILED: 'failed', CANCELLED: 'was cancelled' };

/** For our own words only, and never for a user's. */
const agreeing = (words: string, several: boolean): string =>
  several ? words.replace(/^was /, 'were ').replace(/\bits\b/, 'their') : words;

/** What happened, and what the message adds to that. A worker's word on a timeout is the fate itself, with its figure. */
export function fateOf(
  { reason, exitCode, signal, message }: Ending,
  several = false,
): { fate: string; detail?: string } {
  const exit = signal ? `was killed by ${signal}` : `exited with code ${exitCode}`;
  const fate = reason === 'EXITED' ? exit : FATES[reason];
  if (!message?.startsWith(fate)) return { fate: agreeing(fate, several), detail: message };
  const [whole = fate, ...rest] = message.split('; ');
  return { fate: agreeing(whole, several), detail: rest.join('; ') || undefined };
}

/** Such as "job train (j12-7kq2xb)". Its project is told unless it is `home`. */
export function titleOfWork({ job, name, group, project }: WorkReference, home?: string): string {
  if (project === undefined) return 'work of another project';
  const title = job === undefined ? `group ${group}` : `job ${name === undefined ? job : `${name} (${job})`}`;
  return project === home ? title : `${title} of project ${project}`;
}

interface Victim {
  project?: string;
  preempted?: { rule: PreemptionRule };
  madeRoomFor?: WorkReference;
}

/** What follows "preempted", with a space before it. Empty for work that was not. */
export function tellPreemption({ project, preempted, madeRoomFor }: Victim): string {
  const work = madeRoomFor ? titleOfWork(madeRoomFor, project) : 'other work';
  return preempted ? ` to make room for ${work}, ${PREEMPTION_RULES[preempted.rule]}` : '';
}

/** Such as "could not start on gpu-1: cannot run …". */
export function tellEnding(ending: Ending & Victim & { node?: string }, several = false): string {
  const { fate, detail } = fateOf(ending, several);
  const where = ending.node ? ` ${ending.reason === 'NODE_LOST' ? '' : 'on '}${ending.node}` : '';
  return `${fate}${where}${tellPreemption(ending)}${detail ? `: ${detail}` : ''}`;
}

/** By its name too, if it is among the known ones and has a name. */
export function titleOfJob(id: string, known: readonly RelatedJob[] = []): string {
  const name = known.find((job) => job.id === id)?.name;
  return name === undefined ? id : `${name} (${id})`;
}

function tellUnmet(
  { job, condition, root }: UnmetDependency,
  its: string,
  isOfTasks: boolean,
  known: readonly RelatedJob[],
): string {
  const parent = `${isOfTasks ? 'the same task of ' : ''}${its} dependency ${titleOfJob(job, known)}`;
  // One task decides, so the job may still run, or end otherwise.
  const state = known.find(({ id }) => id === root.job)?.state ?? root.outcome;
  const part = state === root.outcome ? '' : 'a task of ';
  const event =
    root.job === job
      ? `${isOfTasks ? '' : part}${parent} ${OUTCOMES[root.outcome]}`
      : `${parent} was cancelled when ${part}${titleOfJob(root.job, known)} ${OUTCOMES[root.outcome]}`;
  return condition === 'afterFailed' ? `${event}, and it was to run only after a failure` : event;
}

/** What follows "cancelled": who did it, or what brought it about. */
export function tellCancellation(
  { reason, by = 'someone', note, dependency, partial }: Cancellation,
  known: readonly RelatedJob[] = [],
  several = false,
): string {
  const its = several ? 'their' : 'its';
  if (dependency) return `because ${tellUnmet(dependency, its, !!partial, known)}`;
  if (reason === 'group-removed') return `because ${by} removed ${its} group`;
  if (reason === 'max-failures') return 'because the job reached its limit of failed tasks (--max-failures)';
  return `by ${by}${note ? `, who said "${note}"` : ''}`;
}

/** The jobs that a cancellation names. */
export function jobsNamedBy(cancellation: Cancellation | undefined): string[] {
  const { dependency } = cancellation ?? {};
  return dependency ? [dependency.job, dependency.root.job] : [];
}

/** Such as "100 tasks: 3 failed, 97 succeeded". */
export function formatTally({ total, failed, cancelled, running, waiting, succeeded }: TaskCounts): string {
  const parts = Object.entries({ failed, cancelled, running, waiting, succeeded }).flatMap(
    ([state, count]) => (count > 0 ? `${count} ${state}` : []),
  );
  if (parts.length > 1) return `${counted(total, 'task')}: ${parts.join(', ')}`;
  return total === 2 ? 'both tasks' : `all ${counted(total, 'task')}`;
}
