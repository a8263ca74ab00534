// The sentences of `berth why` and `berth line` about a place in line and an estimated start.
import {
  type AmountOfWork,
  counted,
  formatDuration,
  formatList,
  type MaintenanceWindow,
  type Outlook,
  type PlaceInLine,
  type Quota,
  type StartEstimate,
  titleOfWork,
  type WorkAhead,
} from '#contracts';
import { tellWhen } from './explain.js';
import { amountsOfQuota, modelOf, tellAmount } from './projects/amounts.js';

/** Whose wait is explained. */
interface Waiter {
  readonly project: string;
  readonly owner: string;
}

const sizeOf = ({ jobs, groups }: AmountOfWork): number => jobs + groups;

/** Such as "3 jobs and 1 group". */
function tellSize({ jobs, groups }: AmountOfWork): string {
  return [jobs && counted(jobs, 'job'), groups && counted(groups, 'group')].filter(Boolean).join(' and ');
}

function reasonOf(ahead: WorkAhead): string {
  const { rule, project, owner = 'its owner', shareOf } = ahead;
  const [it, is, has] = sizeOf(ahead) === 1 ? ['it', 'is', 'has'] : ['they', 'are', 'have'];
  const projects = project === undefined && sizeOf(ahead) > 1;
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
  if (project === undefined) return sizeOf(ahead) === 1 ? 'another project' : 'other projects';
  if (owner === undefined) return `project ${project}`;
  return owner === waiter.owner ? 'the same owner' : owner;
}

function tellAhead(ahead: WorkAhead, waiter: Waiter): string {
  const { first, project, jobs, tasks } = ahead;
  const size = sizeOf(ahead);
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

const DOUBTS = {
  'no-timeout': 'work in its way has no timeout',
  'long-line': 'there is too much work in its way to look through',
  nodes: 'it waits for nodes to take work again',
  devices: 'it depends on which devices come free',
  busy: 'the scheduler has too many questions just now',
};

function tellStart(start: StartEstimate, subject: string, nowMs: number): string {
  if (start.kind === 'unknown') return `its start cannot be estimated, since ${DOUBTS[start.because]}`;
  const when = tellWhen(start.atMs, nowMs);
  if (start.kind === 'about')
    return `${subject} should start at about ${when}, if tasks run until their timeouts and the line stays as it is`;
  if (start.kind === 'not-before')
    return `${subject} will not start before ${when}, unless tasks end before their timeouts; it may be later, since ${DOUBTS[start.because]}`;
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

/** For a column. Work in line that has no estimate fits now. */
export function tellStartBriefly(start: StartEstimate | undefined, when: (atMs: number) => string): string {
  if (!start) return 'any moment';
  if (start.kind === 'unknown') return `unknown: ${DOUBTS[start.because]}`;
  return `${start.kind.replace('-', ' ')} ${when(start.atMs)}`;
}

/** Of work that the asker may not see. */
export function tellHidden(work: AmountOfWork): string {
  return `${tellSize(work)} of ${sizeOf(work) === 1 ? 'another project' : 'other projects'}`;
}

/** Such as "8 GPUs, 16 cores". */
export function tellQuota(quota: Quota): string {
  const amounts = [...amountsOfQuota(quota)].filter(([resource, amount]) => amount > 0 && !modelOf(resource));
  amounts.sort(([a], [b]) => Number(b === 'gpu') - Number(a === 'gpu'));
  return amounts.map((entry) => tellAmount(...entry)).join(', ');
}

/** Such as "a, b, c and 7 others". */
export function tellNodes({ nodes, nodeCount }: Omit<MaintenanceWindow, 'fromMs'>): string {
  const named = nodes.slice(0, nodeCount > 4 ? 3 : 4);
  return formatList(
    nodeCount > named.length ? [...named, counted(nodeCount - named.length, 'other')] : named,
  );
}
