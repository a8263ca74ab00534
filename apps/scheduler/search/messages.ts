import type { DeviceProblem, StopCause } from '#domain/devices/allocator';

/** A searching thread reads no messages, so it is told to stop through shared memory: by an index into this. */
export const STOP_CAUSES = [
  undefined,
  'timed-out',
  'enough-nodes',
  'cancelled',
  'out-of-steps',
] as const satisfies (StopCause | undefined)[];

export interface SearchOrder {
  problem: DeviceProblem;
  stop: Int32Array;
}
