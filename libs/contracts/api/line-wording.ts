// Words for waiting work, which `why`, the CLI and the dashboard share.
import { counted } from '../wording.js';
import type { AmountOfWork, StartEstimate } from './waiting.js';

export const sizeOfWork = ({ jobs, groups }: AmountOfWork): number => jobs + groups;

/** Such as "3 jobs and 1 group". */
export function tellSize({ jobs, groups }: AmountOfWork): string {
  return [jobs && counted(jobs, 'job'), groups && counted(groups, 'group')].filter(Boolean).join(' and ');
}

export const START_DOUBTS = {
  'no-timeout': 'work in its way has no timeout',
  'long-line': 'there is too much work in its way to look through',
  nodes: 'it waits for nodes to take work again',
  devices: 'it depends on which devices come free',
  busy: 'the scheduler has too many questions just now',
};

/** For a column. Work in line that has no estimate fits now. */
export function tellStartBriefly(start: StartEstimate | undefined, when: (atMs: number) => string): string {
  if (!start) return 'any moment';
  if (start.kind === 'unknown') return `unknown: ${START_DOUBTS[start.because]}`;
  return `${start.kind.replace('-', ' ')} ${when(start.atMs)}`;
}

/** Of work that the asker may not see. */
export function tellHidden(work: AmountOfWork): string {
  return `${tellSize(work)} of ${sizeOfWork(work) === 1 ? 'another project' : 'other projects'}`;
}
