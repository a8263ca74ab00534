import { z } from 'zod';
import { count, id, instantMs, name, projectName } from '../names.js';
import { attemptReading, MAX_READINGS, reading } from '../usage.js';

export const topInput = z.strictObject({
  jobs: z.array(id).min(1).max(1000).optional(),
  project: projectName.optional(),
  owner: name.optional(),
  node: name.optional(),
  /** Only the tasks that hold GPUs. */
  withGpus: z.boolean().optional(),
  after: count.optional(),
  limit: z.int().min(1).max(MAX_READINGS).default(200),
});

/** Why a gateway has no readings from a node. */
const nodeSilence = z.enum(['no-answer', 'old-worker']);

export const runningTask = z.strictObject({
  job: z.string(),
  jobName: z.string().optional(),
  project: z.string(),
  owner: z.string(),
  task: count,
  attempt: z.string(),
  node: z.string(),
  startedAtMs: instantMs.optional(),
  reserved: z.strictObject({
    cpuMillis: count,
    /** 0 if it reserved none, and so has no limit. */
    memoryBytes: count,
    gpuMillis: count.optional(),
    /** Its share of the memory of its GPUs. */
    gpuMemoryBytes: count.optional(),
  }),
  used: reading.optional(),
  /** Why it has no `used`. `no-process`: it is starting, or has just ended. `lost`: its node is dead. */
  unknown: z.enum([...nodeSilence.options, 'no-process', 'lost']).optional(),
});
export type RunningTask = z.infer<typeof runningTask>;

export const measureInput = z.strictObject({
  gateway: id,
  nodes: z.array(z.strictObject({ node: name, attempts: z.array(id).max(MAX_READINGS) })),
});

export const nodeReadings = z.strictObject({
  node: name,
  readings: z.array(attemptReading),
  silence: nodeSilence.optional(),
});
export type NodeReadings = z.infer<typeof nodeReadings>;

/** How long a gateway waits for its workers' readings. */
export const MEASURE_WITHIN_MS = 3000;
