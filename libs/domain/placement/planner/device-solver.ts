import type { DeviceGrant } from '#contracts';
import { allocate, type Allocation, type DeviceProblem } from '../../devices/allocator/index.js';
import type { Cause } from '../nodes/causes.js';
import type { Parting } from '../queue/queue.js';

/** About five milliseconds: what one node's search may take of the planner's own time. */
const QUICK_STEPS = 5000;

export interface DeviceQuestion {
  /** The key of the lane that asks. All its work has the same shape. */
  readonly lane: string;
  readonly node: string;
  readonly inventory: number;
  readonly problem: DeviceProblem;
  /** Asked only for an explanation, so it must start nothing. */
  readonly peek: boolean;
}

export interface DeviceRefusal {
  readonly cause: Extract<Cause, 'devices' | 'device-error' | 'searching' | 'timed-out'>;
  readonly reason?: string;
}

export type DeviceAnswer = DeviceGrant[] | DeviceRefusal;

/** Answers at once. What it leaves `searching` or `timed-out`, it has the planner retry later. */
export interface DeviceSolver {
  /** The questions that follow belong to one try of the lane, or to one explanation. */
  begin(lane: string): void;
  answer(question: DeviceQuestion): DeviceAnswer;
  /** One try of the lane, across nodes, is over. */
  tried(lane: string, placed: boolean): void;
  /** The lane has no work left. */
  closed(lane: string, parting: Parting): void;
  /** The devices of these nodes changed; without any, the classes did. */
  changed(nodes?: ReadonlySet<string>): void;
}

export function answerOf(allocation: Allocation): DeviceAnswer {
  if (allocation.verdict === 'allocated') return allocation.grants;
  if (allocation.verdict === 'stopped')
    return { cause: allocation.cause === 'timed-out' ? 'timed-out' : 'searching' };
  return { cause: allocation.verdict === 'error' ? 'device-error' : 'devices', reason: allocation.reason };
}

/** `searching` when the answer takes longer than the planner can wait. */
export function quickAnswer(problem: DeviceProblem): DeviceAnswer {
  return answerOf(allocate(problem, { maxSteps: QUICK_STEPS }));
}
