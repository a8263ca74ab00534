/** What a simulated task does. It travels as its job's command. */
export interface Script {
  runMs: number;
  exitCode?: number;
  /** With a smaller reservation it is killed for memory. */
  needsBytes?: number;
  /** Of each GPU that it is given. Default: all of it. */
  shareMillis?: number;
  ignoresTerm?: boolean;
  /** It exits with 1 when it is warned. Any other signal it handles, and goes on. */
  leavesOnWarning?: boolean;
  /** The sizes of its chunks of output. It writes the first as it starts, and the others as it ends. */
  prints?: number[];
}

/** Longer than anyone waits. Only a cancel ends such a task. */
export const ENDLESS_MS = 1e9;

export function commandOf(script: Script): string[] {
  return ['simulated', JSON.stringify(script)];
}

export function scriptOf(command: string[]): Script {
  return JSON.parse(command[1] ?? '') as Script;
}
