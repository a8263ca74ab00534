import {
  formatDuration,
  isGivenBack,
  isIndexed,
  jobsNamedBy,
  titleOfJob,
  type Checked,
  type EndedAttemptSummary,
  type Explanation,
  type GroupSummary,
  type JobDetail,
  type LiveAttemptSummary,
  type WaitingWork,
} from '#contracts';
import {
  groupCancellations,
  groupFailures,
  isSuccess,
  nextStepsFor,
  reject,
  summarizeAttempt,
  summarizeGroup,
  summarizeJob,
  tellAttempt,
  tellDelivery,
  tellEnded,
  tellGaps,
  tellGroup,
  tellGroups,
  tellJob,
  tellOutlook,
  tellPreemptedGroup,
  tellUnstored,
  tellUsage,
  tellWaits,
  wasStopped,
  type Attempt,
  type Job,
} from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { first } from '../paging.js';
import { withBeneficiaries } from './beneficiaries.js';
import { findJobs } from './find-job.js';
import { liveGroup } from './groups.js';
import { endedJob, liveJob } from './jobs.js';
import { relatedJobs } from './related-jobs.js';
import { listTasks } from './tasks.js';

const SHOWN_ATTEMPTS = 10;
const SHOWN_GAPS = 5;
/** How many of an array's latest attempts are looked at, and how many of its failed or cancelled tasks. */
const SEARCHED = 1000;
/** Of the whole work, and of those of a job's tasks that wait for nothing else. */
const PROSPECTS = {
  fits: { whole: 'It fits, and is about to be placed', rest: 'The rest fit, and are about to be placed' },
  wait: { whole: 'It must wait', rest: 'The rest must wait' },
  never: { whole: 'It can never fit the present nodes', rest: 'The rest can never fit the present nodes' },
  overLimit: {
    whole: 'It can never start under the present limits',
    rest: 'The rest can never start under the present limits',
  },
};

/** A job, and what only the live state has. */
interface Seen {
  job: JobDetail;
  attempts?: LiveAttemptSummary[];
  waits?: string[];
}

const asSentence = (words: string): string => `${words.charAt(0).toUpperCase()}${words.slice(1)}.`;

type Options = Omit<Checked<'why'>, 'of'>;

const isArray = ({ spec }: Pick<JobDetail, 'spec'>): boolean => spec.tasks > 1 && !spec.gang;

/** The other services know why work waits. */
async function explainWait(
  call: Call,
  explanation: Explanation,
  waiter: JobDetail | GroupSummary,
  { brief }: Options,
  part: 'whole' | 'rest' = 'whole',
): Promise<Explanation> {
  // What the scheduler saw is in no event.
  if (call.moment) return explanation;
  const { advise } = call.term.ports;
  const name = 'spec' in waiter ? waiter.id : waiter.name;
  const work: WaitingWork = { kind: explanation.kind, name, position: call.position };
  const [wait, scaling] = await Promise.all([
    advise('scheduler.explain', { ...work, projects: call.caller.projects, brief }),
    call.term.cluster.nodeTypes.size > 0 ? advise('autoscaler.explain', work) : undefined,
  ]);
  const { prospect, line, limit, start, gapTimeoutMs } = wait ?? {};
  const isSeveral = 'spec' in waiter && isArray(waiter);
  const ahead = tellOutlook({ line, start, gapTimeoutMs }, { ...waiter, isSeveral }, call.nowMs);
  const details = [...(wait?.details ?? []), ...ahead.map(asSentence), ...explanation.details];
  const lead = wait && PROSPECTS[wait.prospect === 'never' && limit ? 'overLimit' : wait.prospect][part];
  const cause = wait ? `${lead}: ${wait.summary}` : 'No scheduler answers';
  // In the summary, so that someone who waits learns that nodes are on their way.
  const sentences = [cause, ...(scaling?.note ? [`Autoscaler: ${scaling.note}`] : [])];
  const outlook = sentences.map((it) => it.replace(/\.?$/, '.')).join(' ');
  const summary = `${explanation.summary} ${outlook}`;
  const command = gapTimeoutMs && `berth update ${name} --timeout ${formatDuration(gapTimeoutMs)}`;
  const next = command
    ? [{ command, purpose: 'start now, if that is long enough' }, ...(explanation.next ?? [])]
    : explanation.next;
  return { ...explanation, summary, details, next, prospect, line, limit, start, gapTimeoutMs };
}

function see(call: Call, job: Job): Seen {
  const isTold = (attempt: Attempt): boolean =>
    !isArray(job) || !!(attempt.stopping ?? attempt.preempted ?? attempt.released);
  const lost = job.lost ? first(job.attempts, SHOWN_ATTEMPTS, (attempt) => !!attempt.lost) : [];
  const shown = new Set([...lost, ...first(job.attempts, SHOWN_ATTEMPTS, isTold)]);
  return {
    job: { ...summarizeJob(job), spec: job.spec },
    attempts: first(shown, SHOWN_ATTEMPTS).map(summarizeAttempt),
    waits: tellWaits(job, (parent) => sees(call.caller, parent)),
  };
}

/** An array's tasks that failed, and those that were cancelled without it, by cause. */
async function explainTasks(call: Call, job: JobDetail): Promise<Pick<Explanation, 'details' | 'failures'>> {
  if (!isArray(job)) return { details: [] };
  const { failed, cancelled } = job.tasks;
  const list = async (state: 'FAILED' | 'CANCELLED', count: number): ReturnType<typeof listTasks> =>
    count > 0
      ? listTasks(call, { job: job.id, states: [state], limit: Math.min(count, SEARCHED) })
      : { tasks: [], related: [], reach: Infinity };
  const isEarlier = job.state !== 'FAILED' && wasStopped(job.cancellation);
  const failures = groupFailures((await list('FAILED', failed)).tasks, isEarlier);
  const { tasks, related } = await list('CANCELLED', cancelled);
  const cancellations = groupCancellations(tasks, related);
  const details = [
    ...tellGroups(failures, failed, 'failed'),
    // The summary has the cause of those that were cancelled with the job.
    ...tellGroups(cancellations, job.cancellation?.partial ? cancelled : 0, 'cancelled'),
  ];
  return { details, failures: [...failures, ...cancellations] };
}

/** Successes are told only of a single task. An array's final endings are in its groups, but without positions. */
function isWorthTelling(job: JobDetail, attempt: EndedAttemptSummary, positions: boolean): boolean {
  if (job.tasks.total === 1) return true;
  // Nothing happened to a task that was only queued ahead for a moment.
  if (isGivenBack(attempt)) return false;
  return !isSuccess(attempt) && (!isArray(job) || positions || attempt.verdict?.outcome === 'REQUEUED');
}

async function explainAttempts(
  call: Call,
  { job, attempts = [] }: Seen,
  positions: boolean,
): Promise<Pick<Explanation, 'details' | 'preemptions'>> {
  const { readModel, ports } = call.term;
  const [ended, gaps] = await Promise.all([
    readModel.attempts({ key: job.id, before: call.position + 1, order: 'newest', limit: SEARCHED }),
    // They have no position, and of a job that was still running then they may be later.
    call.moment && job.endedAtMs === undefined ? [] : ports.stored.gaps(job.id),
  ]);
  const told = ended.filter((attempt) => isWorthTelling(job, attempt, positions));
  const style = { indexed: isIndexed(job.spec), positions };
  const { nowMs } = call;
  const unstored = ended.flatMap((attempt) => tellUnstored(attempt, nowMs));
  const past = await withBeneficiaries(call, told.slice(0, SHOWN_ATTEMPTS).reverse());
  const live = await withBeneficiaries(call, attempts);
  const preemptions = [...past, ...live].flatMap(({ task, number, preempted, madeRoomFor }) =>
    preempted ? { task, number, rule: preempted.rule, madeRoomFor } : [],
  );
  const details = [
    ...(told.length > SHOWN_ATTEMPTS ? ['Earlier attempts are left out.'] : []),
    ...past.map((attempt) => tellEnded(attempt, style)),
    ...live.map((attempt) => tellAttempt(attempt, nowMs, style)),
    ...tellGaps(gaps, SHOWN_GAPS),
    ...unstored.slice(0, SHOWN_ATTEMPTS).reverse(),
  ];
  return { details, preemptions: preemptions.length > 0 ? preemptions : undefined };
}

async function explainJob(call: Call, seen: Seen, options: Options): Promise<Explanation> {
  const { positions = false } = options;
  const { job, waits = [] } = seen;
  const { id, name, state, retryOf, spec } = job;
  // First, while the call's position is still that at which the live attempts were seen.
  const attempts = await explainAttempts(call, seen, positions);
  const tasks = await explainTasks(call, job);
  const related = await relatedJobs(call, [
    ...jobsNamedBy(job.cancellation),
    ...(retryOf ? [retryOf.job] : []),
  ]);
  const details = [
    ...tasks.details,
    ...attempts.details,
    ...tellDelivery(job),
    ...tellUsage(job),
    ...(job.account ? [`Its Unix account is ${job.account}, on nodes that allow accounts.`] : []),
    ...(retryOf ? [`It is a retry of ${titleOfJob(retryOf.job, related)}.`] : []),
    ...(positions ? [`It was submitted at position ${job.position} of the ledger.`] : []),
  ];
  const explanation: Explanation = {
    kind: 'job',
    id,
    name,
    state,
    summary: [tellJob(job, related), ...waits].join(' '),
    details,
    failures: tasks.failures,
    preemptions: attempts.preemptions,
    related,
    command: spec.command,
    image: job.image,
    next: call.moment ? undefined : nextStepsFor(job, tasks.failures),
  };
  if (job.tasks.waiting === 0) return explanation;
  return job.waitsFor
    ? { ...explanation, prospect: 'wait' }
    : explainWait(call, explanation, job, options, waits.length > 0 ? 'rest' : 'whole');
}

async function explainGroup(call: Call, group: GroupSummary, options: Options): Promise<Explanation> {
  const { name, state, preempted } = group;
  const [told] = await withBeneficiaries(call, [group]);
  const explanation: Explanation = {
    kind: 'group',
    name,
    state,
    summary: tellGroup(group),
    details: tellPreemptedGroup(told ?? group),
    preemptions: preempted && [{ rule: preempted.rule, madeRoomFor: told?.madeRoomFor }],
  };
  return state === 'PENDING' || state === 'RESCHEDULING'
    ? explainWait(call, explanation, group, options)
    : explanation;
}

export const whyHandlers: Handlers<'why'> = {
  /** A group's name goes before a job's, since a job also has its id. One that was removed comes last. */
  async why({ of, ...options }, call) {
    const group = await call.readAt({ groups: [of] }, (cluster) => {
      const live = !liveJob(call, cluster, of) && liveGroup(call, cluster, of);
      return live && summarizeGroup(live);
    });
    if (group) return explainGroup(call, group, options);
    const id = (await findJobs(call, [of])).get(of);
    if (typeof id === 'string') {
      const live = await call.readAt({ jobs: [id], related: true }, (cluster) => {
        const job = liveJob(call, cluster, id);
        return job && see(call, job);
      });
      return explainJob(call, live ?? { job: await endedJob(call, id) }, options);
    }
    if (id?.code === 'ambiguous-job') throw id;
    const removed = await call.term.readModel.group(of, call.caller.projects, call.position + 1);
    return removed
      ? explainGroup(call, removed, options)
      : reject('unknown-job', `no job has the id or name ${of}, and no group that name`);
  },
};
