import { z } from 'zod';
import { count } from '../names.js';
import { nodeState } from '../node.js';

const percent = count.max(100);

/** As little of a node as a map of thousands needs. */
export const nodeTile = z.strictObject({
  name: z.string(),
  state: nodeState,
  paused: z.literal(true).optional(),
  quarantined: z.literal(true).optional(),
  /** How much of each is reserved. `gpu` is absent on a node that has none. */
  cpu: percent,
  memory: percent,
  gpu: percent.optional(),
});
export type NodeTile = z.infer<typeof nodeTile>;

const share = z.strictObject({ used: z.number(), total: z.number() });

/** Totals over the living nodes, and over every project. */
export const load = z.strictObject({
  cpuMillis: share,
  memoryBytes: share,
  gpuMillis: share,
  runningTasks: count,
  waitingTasks: count,
});
export type Load = z.infer<typeof load>;
