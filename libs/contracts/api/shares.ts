import { z } from 'zod';
import { count, projectName, text } from '../names.js';
import { project, quota } from '../project.js';

export const sharesInput = z.strictObject({
  /** Only this one, with those above and below it. */
  project: projectName.optional(),
  owners: z.boolean().optional(),
  after: text(2048).optional(),
  limit: z.int().min(1).max(1000).default(1000),
});

export const shareRow = z.strictObject({
  /**
   * `own`: a project's own work, beside the projects under it. `others`: all that has work under one parent and is not
   * shown, together.
   */
  kind: z.enum(['project', 'own', 'owner', 'others']),
  /** Absent from `others`. */
  project: z.string().optional(),
  owner: z.string().optional(),
  /** Of a project, or of `others`. */
  parent: z.string().optional(),
  /** From 0. A row is part of the nearest one before it that has less. */
  depth: count,
  /** Of `others`, the sum over those that hold or wait for something. */
  weight: z.number(),
  guarantee: quota.optional(),
  limit: quota.optional(),
  /** What holds in a project that the caller may see, by its own word or by that of one above it. */
  terms: project
    .pick({
      ownerLimit: true,
      maxPriority: true,
      urgentPriority: true,
      defaultTimeoutMs: true,
      maxTimeoutMs: true,
    })
    .optional(),
  /** Its part of the living nodes, were they divided anew among all that runs and waits. */
  entitled: quota,
  held: quota,
  /** What it has held on average, where the past fades. */
  recent: quota,
  /** Of the tasks and bundles that wait only for room or for a limit. */
  waiting: quota,
  waitingTasks: count,
});
export type ShareRow = z.infer<typeof shareRow>;

export const sharesPage = z.strictObject({
  /** Of the living nodes. */
  capacity: quota,
  /** After this long, use counts half in `recent`. */
  halfLifeMs: count,
  rows: z.array(shareRow),
  next: z.string().optional(),
});
export type SharesReport = Omit<z.infer<typeof sharesPage>, 'next'>;
