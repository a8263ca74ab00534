// The sentences of `berth why` about tasks that wait for something other than room, which the scheduler never sees.
import { condition, counted, formatList, type Condition } from '#contracts';
import type { Job } from './entities.js';
import { timeOfDay } from './explain.js';
import { allowanceOf } from './queue/pending.js';
import { jobStateOf } from './summaries.js';

const SHOWN_PARENTS = 3;

const NEEDS: Record<Condition, string> = {
  after: 'to succeed',
  afterAny: 'to end',
  afterFailed: 'to fail',
  afterEach: 'to succeed, task by task',
};

type IsShown = (job: Job) => boolean;

function tellParent(parent: Job, isShown: IsShown): string {
  if (!isShown(parent)) return parent.id;
  const { id, spec, held, tasks } = parent;
  const waiting = held ? 'held' : tasks.blockedCount > 0 ? 'waiting for other jobs' : 'waiting';
  const doing = jobStateOf(parent) === 'RUNNING' ? 'running' : waiting;
  return spec.name === undefined ? `${id} (${doing})` : `${spec.name} (${id}, ${doing})`;
}

/** Only live jobs are among the parents, so these are the ones that it still waits for. */
function tellParents({ parents = {} }: Job, isShown: IsShown): string {
  const clauses = condition.options.flatMap((name) => {
    const { size = 0 } = parents[name] ?? {};
    const named: string[] = [];
    for (const parent of parents[name] ?? [])
      if (named.push(tellParent(parent, isShown)) === SHOWN_PARENTS) break;
    if (size > named.length) named.push(counted(size - named.length, 'other job'));
    return size > 0 ? `for ${formatList(named)} ${NEEDS[name]}` : [];
  });
  return clauses.join('; and ');
}

/** A sentence for each thing that some of its tasks wait for. */
export function tellWaits(job: Job, isShown: IsShown): string[] {
  const { tasks, spec, held, attempts } = job;
  const subject = (count: number): string =>
    count === spec.tasks ? 'It waits' : counted(count, 'task waits', 'tasks wait');
  const ready = tasks.waitingCount - tasks.blockedCount - tasks.backingOffCount;
  const sentences: string[] = [];
  if (held) sentences.push(`It is held, so ${attempts.size > 0 ? 'no more' : 'none'} of it starts.`);
  if (tasks.blockedCount > 0) sentences.push(`${subject(tasks.blockedCount)} ${tellParents(job, isShown)}.`);
  if (ready > 0 && allowanceOf(job) === 0)
    sentences.push(`${subject(ready)} because at most ${spec.maxRunning} may run at once (--max-running).`);
  // While others wait for room, the scheduler tells of these.
  if (tasks.backoffs.size > 0 && (ready === 0 || held || allowanceOf(job) === 0)) {
    const atMs = [...tasks.backoffs.values()].reduce((a, b) => Math.min(a, b));
    sentences.push(
      `${subject(tasks.backingOffCount)} to be retried after a failure, from ${timeOfDay(atMs)}.`,
    );
  }
  return sentences;
}
