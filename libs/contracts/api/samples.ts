// Figures over time. gcs stores them, and keeps the older ones as means over longer steps.
import { z } from 'zod';
import { instantMs, projectName, text } from '../names.js';
import { load } from './overview.js';

export const periodInput = z.strictObject({
  /** How far back from its end. Default: as far as samples are kept. */
  periodMs: z.int().positive().optional(),
  /** Default: now. */
  untilMs: instantMs.optional(),
});

/** It holds from `atMs` until the next sample, or else until `untilMs`: nothing is known of the time after that. */
export const loadSample = load.extend({ atMs: instantMs, untilMs: instantMs.optional() });
export type LoadSample = z.infer<typeof loadSample>;

export const shareHistoryInput = periodInput.extend({
  projects: z.array(projectName).max(50).default([]),
  /** `cpu`, `memory`, `gpu`, `gpu:MODEL` with a model of the capacity in `shares`, or a custom resource. */
  resource: text(512),
  /** About as many spans at most. */
  points: z.int().min(1).max(400).default(120),
});

/** The mean over each span. Amounts are bytes of memory, and thousandths of anything else. */
const shareSeries = z.strictObject({
  entitled: z.array(z.number()),
  held: z.array(z.number()),
  waiting: z.array(z.number()),
});
export type ShareSeries = z.infer<typeof shareSeries>;

export const shareHistory = z.strictObject({
  /** Oldest first. Nothing is known of the time between them, if there is any. */
  spans: z.array(z.strictObject({ fromMs: instantMs, untilMs: instantMs })),
  /** Of all projects together. */
  cluster: shareSeries.extend({ capacity: z.array(z.number()) }),
  projects: z.array(shareSeries.extend({ project: z.string() })),
});
export type ShareHistory = z.infer<typeof shareHistory>;
