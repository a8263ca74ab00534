// The head of the waiting work, and the room that is kept for it.
import { z } from 'zod';
import { count, instantMs } from '../names.js';
import { quota } from '../project.js';
import { amountOfWork, startEstimate, workReference } from './waiting.js';

export const lineInput = z.strictObject({
  /** How many jobs and groups to name. */
  limit: z.int().min(1).max(100).default(20),
});

/**
 * One job or group. A row without `project` has only the counts: it stands for a run of work of projects that the caller
 * may not see. The fields from `place` on are what `why` says.
 */
export const lineRow = workReference.extend({
  ...amountOfWork.shape,
  owner: z.string().optional(),
  /** What all its waiting tasks or bundles ask for, but for those that a preemption makes room for. */
  waiting: quota.optional(),
  /** When it was submitted. */
  sinceMs: instantMs.optional(),
  /** Among the work that wants the same nodes, bundles or limit, so several rows may have the same. */
  place: count.optional(),
  /** The count was cut short, and more may be ahead. */
  atLeast: z.literal(true).optional(),
  /** Absent, like `place`, from work that is about to be placed. */
  start: startEstimate.optional(),
  /** What it waits for. */
  summary: z.string().optional(),
});
export type LineRow = z.infer<typeof lineRow>;

const someNodes = z.strictObject({
  /** The first twenty. */
  nodes: z.array(z.string()),
  nodeCount: count,
});

/** For the next task of a job, or for a whole gang or group. */
export const reservationSummary = workReference.extend({
  /** `limit`: it keeps no node, but a part of a project's limit. */
  on: z.enum(['nodes', 'bundles', 'limit']),
  ...someNodes.shape,
  /** When the room will be free. Absent if nothing says when. */
  fromMs: instantMs.optional(),
  /** Absent for work without a timeout. */
  untilMs: instantMs.optional(),
  /** If not, `fromMs` is a guess, which counts on tasks that have no timeout. */
  firm: z.boolean(),
});
export type ReservationSummary = z.infer<typeof reservationSummary>;

/** The nodes drain then, and stay drained until they are undrained. */
export const maintenanceWindow = someNodes.extend({ fromMs: instantMs });
export type MaintenanceWindow = z.infer<typeof maintenanceWindow>;

export const lineReport = z.strictObject({
  /** In the order of their first turns. Work that is held or blocked, or could never start, is in no line. */
  rows: z.array(lineRow),
  /** How many more jobs and groups are in line. */
  behind: count,
  /** Up to 50. */
  reservations: z.array(reservationSummary),
  /** The next 20. */
  maintenance: z.array(maintenanceWindow),
});
export type LineReport = z.infer<typeof lineReport>;
