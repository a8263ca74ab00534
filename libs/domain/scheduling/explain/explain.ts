// Why a job or group is not placed, where it is in line, and when it may start.
import { counted, type WaitExplanation } from '#contracts';
import { bundlesOf, gateOf, isJob } from '../../cluster/index.js';
import type { Entry } from '../queue/entry.js';
import type { SchedulerState } from '../state.js';
import { aheadOf } from './ahead.js';
import { explainInGroup } from './in-group.js';
import { Inquiry, told } from './inquiry.js';
import { explainMakingRoom } from './making-room.js';
import { explainOnNodes } from './on-nodes.js';
import { placeInLine } from './place-in-line.js';
import { estimateStart } from './start.js';

export interface Question {
  readonly kind: 'job' | 'group';
  readonly name: string;
  /** Whose work may be named. Absent for one who sees every project. */
  readonly projects?: readonly string[] | undefined;
  /** Without the place in line and the start, which cost the most. */
  readonly brief?: boolean | undefined;
}

function explainEntry(inquiry: Inquiry, entry: Entry): WaitExplanation {
  const { owner } = entry.pending;
  const gate = gateOf(inquiry.state.cluster, entry.pending);
  if (gate !== undefined) return told('wait', gate);
  return isJob(owner) && owner.spec.group !== undefined
    ? explainInGroup(inquiry, entry, owner)
    : explainOnNodes(inquiry, entry);
}

/** Work that is gated is in no line, and a job whose group is being repaired waits for that. */
function withOutlook(inquiry: Inquiry, entry: Entry, explanation: WaitExplanation): WaitExplanation {
  const { cluster } = inquiry.state;
  const { owner } = entry.pending;
  const waitsForGroup = isJob(owner) && bundlesOf(cluster, owner).some(({ node }) => !node);
  if (explanation.prospect !== 'wait' || waitsForGroup || gateOf(cluster, entry.pending) !== undefined)
    return explanation;
  const ahead = aheadOf(inquiry, entry);
  return {
    ...explanation,
    line: placeInLine(inquiry, entry, ahead),
    start: estimateStart(inquiry, entry, ahead),
  };
}

export function explain(
  state: SchedulerState,
  { kind, name, projects, brief }: Question,
  nowMs: number,
): WaitExplanation {
  const inquiry = new Inquiry(state, nowMs, projects);
  const owner = kind === 'job' ? state.cluster.jobs.get(name) : state.cluster.groups.get(name);
  const accounts = (owner ? state.queue.entriesOf(owner) : []).map((entry) => ({
    entry,
    explanation: explainEntry(inquiry, entry),
  }));
  // Tasks whose memory was raised wait apart from the rest; the worst news is the most useful.
  const worst =
    accounts.find(({ explanation }) => explanation.prospect === 'never') ??
    accounts.find(({ explanation }) => explanation.prospect === 'wait');
  const makingRoom = owner && explainMakingRoom(inquiry, owner);
  if (makingRoom && worst)
    return { ...makingRoom, details: [`for its other tasks, ${worst.explanation.summary}`] };
  if (makingRoom) return makingRoom;
  if (worst) return brief ? worst.explanation : withOutlook(inquiry, worst.entry, worst.explanation);
  const backingOff = owner && isJob(owner) ? owner.tasks.backingOffCount : 0;
  if (backingOff > 0)
    return told('wait', `it is backing off before the retry of ${counted(backingOff, 'task')}`);
  return accounts[0]?.explanation ?? told('fits', 'nothing of it is waiting');
}
