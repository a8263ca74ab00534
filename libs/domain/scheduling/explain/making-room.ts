// Work for which a preemption is making room. It is in no queue meanwhile.
import { counted, formatList, type WaitExplanation } from '#contracts';
import { type Group, isJob, type Job, SLOW_REPORT_MS, type Preemption } from '../../cluster/index.js';
import { type Inquiry, told } from './inquiry.js';

/** By when the last victim on its nodes is killed. */
export function roomFreeAtMs({ untilMs }: Preemption, nowMs: number): number {
  return Math.max(nowMs, untilMs - SLOW_REPORT_MS);
}

/** The start is that of the first of its tasks that room is made for. */
export function explainMakingRoom({ nowMs }: Inquiry, owner: Job | Group): WaitExplanation | undefined {
  const preemptions = [...(owner.preemptions ?? [])];
  if (preemptions.length === 0) return undefined;
  const isWhole = !isJob(owner) || !!owner.spec.gang || owner.spec.tasks === 1;
  const what = isWhole ? 'it' : counted(preemptions.length, 'task');
  const nodes = [...new Set(preemptions.flatMap(({ rooms }) => rooms.map(({ node }) => node)))];
  const atMs = preemptions.reduce((first, it) => Math.min(first, roomFreeAtMs(it, nowMs)), Infinity);
  return {
    ...told(
      'wait',
      `other work is being preempted to make room for ${what} on ${formatList(nodes, 'and', 3)}`,
    ),
    start: { kind: 'by', atMs, because: 'preemption' },
  };
}
