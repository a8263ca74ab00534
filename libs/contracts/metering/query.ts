import { z } from 'zod';
import { instantMs, name, projectName } from '../names.js';

export const USAGE_KEYS = [
  'project',
  'owner',
  'node',
  'job',
  'name',
  'group',
  'gpu',
  'day',
  'month',
] as const;
export type UsageKey = (typeof USAGE_KEYS)[number];

export interface UsageQuery {
  /** A row for each combination of these. `name` is the job's, `gpu` the model; days and months are UTC's. */
  by: readonly UsageKey[];
  fromMs?: number;
  /** It is not in the period. */
  toMs?: number;
  project?: string;
  owner?: string;
}

export const usageQuery = z
  .strictObject({
    by: z
      .array(z.enum(USAGE_KEYS))
      .refine((keys) => new Set(keys).size === keys.length, 'must not name a key twice'),
    fromMs: instantMs.optional(),
    toMs: instantMs.optional(),
    project: projectName.optional(),
    owner: name.optional(),
  })
  .refine(({ fromMs = 0, toMs = Infinity }) => fromMs < toMs, {
    path: ['fromMs'],
    message: 'must be before the end of the period',
  });

export interface UsageTotals {
  attempts: number;
  /** What attempts held while their processes ran. */
  cpuHours: number;
  memoryGibHours: number;
  gpuHours: number;
  /** What groups' bundles held, whether or not anything ran in them. */
  reservedCpuHours: number;
  reservedGpuHours: number;
  /** What processes really used, or null if none was measured. One that still runs, or was lost, is not. */
  usedCpuHours: number | null;
  /** That, of what the same attempts held. */
  usedCpuPercent: number | null;
}

/** A key that does not apply is null, such as the job of a bundle or the GPU of a task that had none. */
export type UsageRow = Partial<Record<UsageKey, string | null>> & UsageTotals;
