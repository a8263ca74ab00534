import type { Explanation, GroupSummary, JobSummary, WaitingWork } from '#contracts';
import {
  reject,
  summarizeAttempt,
  summarizeGroup,
  summarizeJob,
  tellAttempt,
  tellEnded,
  tellGroup,
  tellJob,
} from '#domain/cluster';
import type { Call, Handlers } from '../call.js';
import { liveGroup } from './groups.js';
import { liveJob } from './jobs.js';
import { first } from './paging.js';

const TOLD_ATTEMPTS = 10;

/** The other services know why work waits. */
async function explainWait(call: Call, told: Explanation, name: string): Promise<Explanation> {
  const { advise } = call.term.ports;
  const work: WaitingWork = { kind: told.kind, name, position: call.position };
  const [wait, scaling] = await Promise.all([
    advise('scheduler.explain', work),
    call.term.cluster.nodeTypes.size > 0 ? advise('autoscaler.explain', work) : undefined,
  ]);
  const details = [...(wait?.details ?? []), ...told.details];
  const outlook = {
    fits: 'It fits, and is about to be placed',
    wait: 'It must wait',
    never: 'It can never fit the present nodes',
  };
  const cause = wait ? `${outlook[wait.prospect]}: ${wait.summary}` : 'No scheduler answers.';
  // In the summary, so that someone who waits learns that nodes are on their way.
  const remedy = scaling?.note ? `. Autoscaler: ${scaling.note}` : '';
  return {
    ...told,
    summary: `${told.summary} ${remedy ? cause.replace(/\.$/, '') : cause}${remedy}`,
    details,
    prospect: wait?.prospect,
  };
}

async function explainJob(call: Call, job: JobSummary, live: string[]): Promise<Explanation> {
  const ended = await call.term.readModel.attempts({
    key: job.id,
    before: call.position + 1,
    order: 'newest',
    limit: TOLD_ATTEMPTS + 1,
  });
  const story = ended.slice(0, TOLD_ATTEMPTS).reverse().map(tellEnded);
  const details = [
    ...(ended.length > TOLD_ATTEMPTS ? ['Earlier attempts are left out.'] : []),
    ...story,
    ...live,
  ];
  const told: Explanation = { kind: 'job', state: job.state, summary: tellJob(job), details };
  return job.tasks.waiting > 0 ? explainWait(call, told, job.id) : told;
}

function explainGroup(call: Call, group: GroupSummary): Explanation | Promise<Explanation> {
  const told: Explanation = { kind: 'group', state: group.state, summary: tellGroup(group), details: [] };
  return group.state === 'PENDING' || group.state === 'RESCHEDULING'
    ? explainWait(call, told, group.name)
    : told;
}

export const whyHandlers: Handlers<'why'> = {
  async why({ of }, call) {
    const { readModel } = call.term;
    const live = await call.read((cluster) => {
      const [job, group] = [liveJob(call, cluster, of), liveGroup(call, cluster, of)];
      const attempts = first(job?.attempts ?? [], TOLD_ATTEMPTS).map((attempt) =>
        tellAttempt(summarizeAttempt(attempt)),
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
