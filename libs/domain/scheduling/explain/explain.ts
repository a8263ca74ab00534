// Why a job or group is not placed, where it is in line, and when it may start.
import { counted, type WaitExplanation } from '#contracts';
import { bundlesOf, gateOf, type Group, isJob, type Job } from '../../cluster/index.js';
import type { Entry } from '../queue/entry.js';
import type { SchedulerState } from '../state.js';
import { aheadOf } from './ahead.js';
import { explainInGroup } from './in-group.js';
import { Inquiry, type SortedQueues, told } from './inquiry.js';
import { explainMakingRoom } from './making-room.js';
import { explainOnNodes } from './on-nodes.js';
import { placeInLine } from './place-in-line.js';
import type { Sliced } from './slices.js';
import { estimateStart } from './start.js';

const MAX_TRIES = 3;

export interface Question {
  readonly kind: 'job' | 'group';
  readonly name: string;
  /** Whose work may be named. Absent for one who sees every project. */
  readonly projects?: readonly string[] | undefined;
  /** Without the place in line and the start, which cost the most. */
  readonly brief?: boolean | undefined;
  /** From an order of the line. Work that came since is not counted. */
  readonly sorted?: SortedQueues;
}

function* explainEntry(inquiry: Inquiry, entry: Entry): Sliced<WaitExplanation> {
  const { owner } = entry.pending;
  const gate = gateOf(inquiry.state.cluster, entry.pending);
  if (gate !== undefined) return told('wait', gate);
  return isJob(owner) && owner.spec.group !== undefined
    ? yield* explainInGroup(inquiry, entry, owner)
    : yield* explainOnNodes(inquiry, entry);
}

/** Work that is gated is in no line, and a job whose group is being repaired waits for that. */
function* withOutlook(inquiry: Inquiry, entry: Entry, explanation: WaitExplanation): Sliced<WaitExplanation> {
  const { cluster } = inquiry.state;
  const { owner } = entry.pending;
  const waitsForGroup = isJob(owner) && bundlesOf(cluster, owner).some(({ node }) => !node);
  if (explanation.prospect !== 'wait' || waitsForGroup || gateOf(cluster, entry.pending) !== undefined)
    return explanation;
  const ahead = yield* aheadOf(inquiry, entry);
  return {
    ...explanation,
    line: yield* placeInLine(inquiry, entry, ahead),
    start: yield* estimateStart(inquiry, entry, ahead),
  };
}

function* explainWork(
  inquiry: Inquiry,
  owner: Job | Group | undefined,
  entries: readonly Entry[],
  brief: Question['brief'],
): Sliced<WaitExplanation> {
  const accounts: { entry: Entry; explanation: WaitExplanation }[] = [];
  for (const entry of entries) accounts.push({ entry, explanation: yield* explainEntry(inquiry, entry) });
  // Tasks whose memory was raised wait apart from the rest; the worst news is the most useful.
  const worst =
    accounts.find(({ explanation }) => explanation.prospect === 'never') ??
    accounts.find(({ explanation }) => explanation.prospect === 'wait');
  const makingRoom = owner && explainMakingRoom(inquiry, owner);
  if (makingRoom && worst)
    return { ...makingRoom, details: [`for its other tasks, ${worst.explanation.summary}`] };
  if (makingRoom) return makingRoom;
  if (worst) return brief ? worst.explanation : yield* withOutlook(inquiry, worst.entry, worst.explanation);
  const backingOff = owner && isJob(owner) ? owner.tasks.backingOffCount : 0;
  if (backingOff > 0)
    return told('wait', `it is backing off before the retry of ${counted(backingOff, 'task')}`);
  return accounts[0]?.explanation ?? told('fits', 'nothing of it is waiting');
}

/** Work that leaves the queue during its answer, as when it is placed, is asked about again. */
export function* explain(
  state: SchedulerState,
  { kind, name, projects, brief, sorted }: Question,
  nowMs: number,
): Sliced<WaitExplanation> {
  for (let tries = 1; ; tries++) {
    const inquiry = new Inquiry(state, nowMs, projects, sorted);
    const owner = kind === 'job' ? state.cluster.jobs.get(name) : state.cluster.groups.get(name);
    const entries = owner ? state.queue.entriesOf(owner) : [];
    const answer = yield* inquiry.run(explainWork(inquiry, owner, entries, brief));
    if (tries === MAX_TRIES || !entries.some(({ gone }) => gone)) return answer;
  }
}
