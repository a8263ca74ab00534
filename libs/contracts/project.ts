import { z } from 'zod';
import { memory } from './demand.js';
import { priority } from './job.js';
import { LIMITS } from './limits.js';
import { count, dictionary, labelKey, projectName, text } from './names.js';
import { durationMs, formatDuration, millis } from './quantity.js';

/** So much of some resources. One that is absent is neither guaranteed nor limited. */
export const quota = z.strictObject({
  cpuMillis: count.optional(),
  memoryBytes: count.optional(),
  /** Of all models together, in thousandths. */
  gpuMillis: count.optional(),
  /** In thousandths. A model is matched as by `--gpu-model`. */
  gpuModels: z.record(z.string(), count).optional(),
  custom: z.record(z.string(), count).optional(),
});
export type Quota = z.infer<typeof quota>;

export const project = z.strictObject({
  name: z.string(),
  parent: z.string().optional(),
  /** Against the others under its parent. With 0 it gets only what they leave. */
  weight: z.number(),
  guarantee: quota.optional(),
  limit: quota.optional(),
  /** For each owner, in this project and in each one below it. */
  ownerLimit: quota.optional(),
  maxPriority: z.int().optional(),
  /** Its work of this priority or more goes before that of other projects. */
  urgentPriority: z.int().optional(),
  defaultTimeoutMs: count.optional(),
  maxTimeoutMs: count.optional(),
});
export type Project = z.infer<typeof project>;

const gpuModel = text(64).regex(/[a-z0-9]/i, 'expected a model, such as H100');

/** A limit on a resource that nobody has would silently limit nothing. */
const MISSPELLED: [RegExp, string][] = [
  [/^(cpus?|cores?)$/i, 'cpu'],
  [/^(mem|memory|ram)$/i, 'memory'],
  [/^gpus?$/i, 'gpu'],
  [/^gpu[-_]?models?$/i, 'gpuModels'],
];

const quotaInput = z
  .object({
    cpu: millis.optional(),
    memory: memory.optional(),
    gpu: millis.optional(),
    gpuModels: dictionary(gpuModel, millis).optional(),
  })
  .catchall(millis)
  .transform(({ cpu, memory: memoryBytes, gpu, gpuModels, ...custom }, context): Quota => {
    const names = Object.keys(custom);
    for (const name of names) {
      const meant = MISSPELLED.find(([pattern]) => pattern.test(name))?.[1];
      const message = meant ? `is spelled ${meant}` : labelKey.safeParse(name).error?.issues[0]?.message;
      if (message) context.addIssue({ code: 'custom', path: [name], message });
    }
    if (names.length > LIMITS.entries)
      context.addIssue(`must have at most ${LIMITS.entries} custom resources`);
    return { cpuMillis: cpu, memoryBytes, gpuMillis: gpu, gpuModels, ...(names.length > 0 && { custom }) };
  });

const timeout = durationMs.refine((amount) => amount > 0, 'must be above zero');

export const projectFields = z.strictObject({
  name: projectName,
  parent: projectName.optional(),
  weight: z.number().min(0).max(LIMITS.projectWeight).optional(),
  /** `cpu`, `memory`, `gpu`, `gpuModels`, and any custom resources. */
  guarantee: quotaInput.optional(),
  limit: quotaInput.optional(),
  ownerLimit: quotaInput.optional(),
  maxPriority: priority.optional(),
  urgentPriority: priority.min(1).optional(),
  defaultTimeout: timeout.optional(),
  maxTimeout: timeout.optional(),
});

export function projectOf(fields: z.output<typeof projectFields>, context: z.RefinementCtx): Project {
  const { weight = 1, defaultTimeout, maxTimeout, ...rest } = fields;
  const refuse = (field: string, message: string): void =>
    context.addIssue({ code: 'custom', path: [field], message });
  if (defaultTimeout && maxTimeout && defaultTimeout > maxTimeout)
    refuse('defaultTimeout', `must be at most maxTimeout, ${formatDuration(maxTimeout)}`);
  if ((rest.urgentPriority ?? -Infinity) > (rest.maxPriority ?? Infinity))
    refuse('urgentPriority', `must be at most maxPriority, ${rest.maxPriority}`);
  return { ...rest, weight, defaultTimeoutMs: defaultTimeout, maxTimeoutMs: maxTimeout };
}
