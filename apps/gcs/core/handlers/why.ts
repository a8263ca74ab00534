import type { Explanation, GroupSummary, JobSummary, WaitingWork } from '#contracts';
import {
  reject,
  summarizeAttempt,
  summarizeGroup,
  summarizeJob,
  tellAttempt,
  tellDelivery,
  tellEnded,
  tellGaps,
  tellGroup,
  tellJob,
  tellUnstored,
} from '#domain/cluster';
import type { Call, Handlers } from '../call.js';
import { liveGroup } from './groups.js';
import { liveJob } from './jobs.js';
import { first } from '../paging.js';

const SHOWN_ATTEMPTS = 10;
const SHOWN_GAPS = 5;
/** How far back the attempts whose output or results were not stored are looked for. */
const SEARCHED_ATTEMPTS = 1000;
const PROSPECTS = {
  fits: 'It fits, and is about to be placed',
  wait: 'It must wait',
  never: 'It can never fit the present nodes',
};

/** The other services know why work waits. */
async function explainWait(call: Call, explanation: Explanation, name: string): Promise<Explanation> {
  const { advise } = call.term.ports;
  const work: WaitingWork = { kind: explanation.kind, name, position: call.position };
  const [wait, scaling] = await Promise.all([
    advise('scheduler.explain', work),
    call.term.cluster.nodeTypes.size > 0 ? advise('autoscaler.explain', work) : undefined,
  ]);
  const details = [...(wait?.details ?? []), ...explanation.details];
  const cause = wait ? `${PROSPECTS[wait.prospect]}: ${wait.summary}` : 'No scheduler answers.';
  // In the summary, so that someone who waits learns that nodes are on their way.
  const outlook = scaling?.note ? `${cause.replace(/\.$/, '')}. Autoscaler: ${scaling.note}` : cause;
  return { ...explanation, summary: `${explanation.summary} ${outlook}`, details, prospect: wait?.prospect };
}

async function explainJob(call: Call, job: JobSummary, live: string[]): Promise<Explanation> {
  const { readModel, ports } = call.term;
  const { keptTasks, lostResultTasks, lostOutputBytes } = job.delivery ?? {};
  const limit = keptTasks || lostResultTasks || lostOutputBytes ? SEARCHED_ATTEMPTS : SHOWN_ATTEMPTS + 1;
  const [ended, gaps] = await Promise.all([
    readModel.attempts({ key: job.id, before: call.position + 1, order: 'newest', limit }),
    ports.stored.gaps(job.id),
  ]);
  const unstored = ended.flatMap((attempt) => tellUnstored(attempt, ports.host.clock.now()));
  const details = [
    ...ended.slice(0, SHOWN_ATTEMPTS).reverse().map(tellEnded),
    ...live,
    ...tellGaps(gaps, SHOWN_GAPS),
    ...unstored.slice(0, SHOWN_ATTEMPTS).reverse(),
    ...tellDelivery(job),
  ];
  if (ended.length > SHOWN_ATTEMPTS) details.unshift('Earlier attempts are left out.');
  const explanation: Explanation = { kind: 'job', state: job.state, summary: tellJob(job), details };
  return job.tasks.waiting > 0 ? explainWait(call, explanation, job.id) : explanation;
}

function explainGroup(call: Call, group: GroupSummary): Explanation | Promise<Explanation> {
  const explanation: Explanation = {
    kind: 'group',
    state: group.state,
    summary: tellGroup(group),
    details: [],
  };
  return group.state === 'PENDING' || group.state === 'RESCHEDULING'
    ? explainWait(call, explanation, group.name)
    : explanation;
}

export const whyHandlers: Handlers<'why'> = {
  async why({ of }, call) {
    const { readModel, ports } = call.term;
    const live = await call.read((cluster) => {
      const job = liveJob(call, cluster, of);
      const group = liveGroup(call, cluster, of);
      const lost = job?.lost ? first(job.attempts, SHOWN_ATTEMPTS, (attempt) => !!attempt.lost) : [];
      const shown = new Set([...lost, ...first(job?.attempts ?? [], SHOWN_ATTEMPTS)]);
      const attempts = first(shown, SHOWN_ATTEMPTS).map((attempt) =>
        tellAttempt(summarizeAttempt(attempt), ports.host.clock.now()),
      );
      return { job: job && summarizeJob(job), attempts, group: group && summarizeGroup(group) };
    });
    const job = live.job ?? (await readModel.job(of, call.caller.projects));
    if (job) return explainJob(call, job, live.attempts);
    const group = live.group ?? (await readModel.group(of, call.caller.projects));
    return group
      ? explainGroup(call, group)
      : reject('unknown-job', `no job has the id ${of}, and no group that name`);
  },
};
