import type { Checked, Result } from '#contracts';
import { nextId, reject, type Context, type Decision } from '../decision.js';
import { referenceTo, type Attempt, type Job } from '../entities.js';
import { tellTasks } from './index-ranges.js';

type Request = Omit<Checked<'tunnel.open'>, 'job'>;

/** Gives the task. */
function checkRequest({ id, spec, tasks }: Job, { task, kind, port }: Request): number {
  const [first = 0] = tasks.all;
  const range = tellTasks(tasks.all);
  if (task === undefined && spec.tasks > 1) reject('invalid', `task: is required, since ${id} has ${range}`);
  if (task !== undefined && !tasks.all.has(task)) reject('invalid', `task: ${id} has ${range}`);
  if (kind === 'terminal' && !spec.pty)
    reject('invalid', `kind: ${id} has no terminal, since it was submitted without --pty`);
  if (kind !== 'forward' && port !== undefined) reject('invalid', 'port: applies only to the kind forward');
  if (kind === 'forward' && port === undefined && !spec.port)
    reject('invalid', `port: is required, since ${id} did not ask for a free port with --port`);
  return task ?? first;
}

function runningAttempt(job: Job, task: number): Attempt {
  const refuse = (why: string): never => reject('not-running', `task ${task} of ${job.id} ${why}`);
  const attempt = [...job.attempts].find(({ placed }) => placed.task === task);
  if (!attempt)
    return refuse(job.tasks.stateOf(task) === 'waiting' ? 'is waiting to be placed' : 'has ended');
  if (attempt.released) refuse('has no processes left; its output or results are being stored');
  if (attempt.lost) refuse(`is out of contact, since its node ${attempt.node.name} is dead`);
  if (attempt.startedAtMs === undefined) refuse(`has not started yet on ${attempt.node.name}`);
  return attempt;
}

/** Only records who reaches what. Whether the actor may is for the caller to check. */
export function* openTunnel(context: Context, job: Job, request: Request): Decision<Result<'tunnel.open'>> {
  const attempt = runningAttempt(job, checkRequest(job, request));
  const tunnel = nextId(context, 'u');
  yield {
    type: 'tunnel.opened',
    data: { tunnel, ...referenceTo(attempt), kind: request.kind, port: request.port },
  };
  return { tunnel, attempt: attempt.id, node: attempt.node.name };
}
