// The sentences of `berth why` about a place in line and an estimated start.
import {
  counted,
  formatDuration,
  formatList,
  type Outlook,
  type PlaceInLine,
  sizeOfWork,
  START_DOUBTS,
  type StartEstimate,
  tellSize,
  titleOfWork,
  type WorkAhead,
} from '#contracts';
import { tellWhen } from './explain.js';

/** Whose wait is explained. */
interface Waiter {
  readonly project: string;
  readonly owner: string;
}

function reasonOf(ahead: WorkAhead): string {
  const { rule, project, owner = 'its owner', shareOf } = ahead;
  const [it, is, has] = sizeOfWork(ahead) === 1 ? ['it', 'is', 'has'] : ['they', 'are', 'have'];
  const projects = project === undefined && sizeOfWork(ahead) > 1;
  const side = shareOf === undefined ? 'that project' : `project ${shareOf}, which it is part of,`;
  const reasons: Record<WorkAhead['rule'], string> = {
    reservation: `${it} ${has} a reservation`,
    repair: `${it} lost a node and ${is} being repaired`,
    urgent: `${it} ${is} urgent`,
    guarantee: `${it} ${is} within a project's guarantee`,
    'project-share': projects
      ? 'their projects are further below their shares'
      : `${side} is further below its share`,
    overdue: `${it} ${has} waited very long`,
    priority: `${it} ${has} a higher priority`,
    'owner-share': `${owner} is further below an equal share`,
    turns: 'all who wait take turns, by their shares',
    age: `${it} came first`,
  };
  return reasons[rule];
}

function whoseOf(ahead: WorkAhead, waiter: Waiter): string {
  const { project, owner } = ahead;
  if (project === undefined) return sizeOfWork(ahead) === 1 ? 'another project' : 'other projects';
  if (owner === undefined) return `project ${project}`;
  return owner === waiter.owner ? 'the same owner' : owner;
}

function tellAhead(ahead: WorkAhead, waiter: Waiter): string {
  const { first, project, jobs, tasks } = ahead;
  const size = sizeOfWork(ahead);
  const titles = first.map((work) => titleOfWork(work, project));
  const only = size === 1 ? titles[0] : undefined;
  const work = `${only ?? tellSize(ahead)} of ${whoseOf(ahead, waiter)}`;
  const subject = tasks > jobs ? `${counted(tasks, 'task')} in ${work}` : work;
  const verb = size === 1 && tasks <= 1 ? 'is' : 'are';
  const names = first.map(({ job, group }) => job ?? `group ${group}`);
  if (size > names.length) names.push(counted(size - names.length, 'other'));
  const list = size > 1 && first.length > 0 ? `: ${formatList(names)}` : '';
  return `${subject} ${verb} ahead, because ${reasonOf(ahead)}${list}`;
}

function tellLine(line: PlaceInLine, waiter: Waiter): string[] {
  const { place, atLeast, ahead, jobs, tasks } = line;
  if (place === 1) return atLeast ? [] : ['it is first in line'];
  const behind = `${tellSize(line)}${tasks > jobs ? ` (${counted(tasks, 'task')})` : ''}`;
  return [
    `it is number ${place}${atLeast ? ' or later' : ''} in line, behind ${atLeast ? 'at least ' : ''}${behind}`,
    ...ahead.map((it) => tellAhead(it, waiter)),
  ];
}

function tellStart(start: StartEstimate, subject: string, nowMs: number): string {
  if (start.kind === 'unknown') return `its start cannot be estimated, since ${START_DOUBTS[start.because]}`;
  const when = tellWhen(start.atMs, nowMs);
  if (start.kind === 'about')
    return `${subject} should start at about ${when}, if tasks run until their timeouts and the line stays as it is`;
  if (start.kind === 'not-before')
    return `${subject} will not start before ${when}, unless tasks end before their timeouts; it may be later, since ${START_DOUBTS[start.because]}`;
  return start.because === 'preemption'
    ? `${subject} starts once that work has stopped, by ${when}`
    : `${subject} starts by ${when} at the latest, unless new work goes before it`;
}

/** `isSeveral`: its tasks start one by one. */
export function tellOutlook(
  { line, start, gapTimeoutMs }: Outlook,
  waiter: Waiter & { isSeveral?: boolean },
  nowMs: number,
): string[] {
  return [
    ...(line ? tellLine(line, waiter) : []),
    ...(start ? [tellStart(start, waiter.isSeveral ? 'its next task' : 'it', nowMs)] : []),
    ...(gapTimeoutMs
      ? [
          `with a --timeout of ${formatDuration(gapTimeoutMs)} or less it would start now, in room that is free until then`,
        ]
      : []),
  ];
}
