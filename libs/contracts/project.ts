import { z } from 'zod';
import { memory } from './demand.js';
import { priority } from './job.js';
import { LIMITS } from './limits.js';
import { count, dictionary, labelKey, projectName, text } from './names.js';
import { durationMs, formatDuration, formatMillis, millis } from './quantity.js';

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

const gpuModels = dictionary(text(64).regex(/[a-z0-9]/i, 'expected a model, such as H100'), millis);

const quotaFields = z
  .object({
    cpu: millis.optional(),
    memory: memory.optional(),
    /** Of all models together or, as short for `gpuModels`, by model. */
    gpu: z.union([gpuModels, millis]).optional(),
    gpuModels: gpuModels.optional(),
  })
  // The name is checked before the amount, so that `mem: 64Gi` is told its spelling.
  .catchall(z.unknown().describe('The amount of a custom resource.'));

/** Taken for a custom resource that nobody has, each of these would silently limit nothing. */
const MISTAKES: [RegExp, string][] = [
  [/^(num[-_]?)?(v?cpus?|cores?)$|^cpuMillis$/i, 'is spelled cpu'],
  [/^(mem|memory|ram|memoryBytes)$/i, 'is spelled memory'],
  [/^(num[-_]?|(nvidia|amd)\.com\/|gres\/)?gpus?$|^gpuMillis$/i, 'is spelled gpu'],
  [/^(gpu[-_]?)(model|type)s?$|^models?$/i, 'write GPUs by model as in gpuModels: {H100: 4}'],
  [/^gpu[-_]?mem(ory)?$/i, 'is not counted; give GPUs by model, as in gpuModels: {H100: 4}'],
  [/^(resources|custom)$/i, 'name each custom resource beside cpu and memory, as in {cpu: 8, licence: 2}'],
];

function customOf(fields: Record<string, unknown>, context: z.RefinementCtx): Quota['custom'] {
  const entries = Object.entries(fields).map(([name, typed]) => {
    const { data: amount = 0, error } = millis.safeParse(typed);
    const message =
      MISTAKES.find(([pattern]) => pattern.test(name))?.[1] ??
      (labelKey.safeParse(name).error ?? error)?.issues[0]?.message;
    if (message) context.addIssue({ code: 'custom', path: [name], message });
    return [name, amount] as const;
  });
  if (entries.length > LIMITS.entries)
    context.addIssue(`must have at most ${LIMITS.entries} custom resources`);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** One that names nothing is as if it were left out. */
const quotaInput = quotaFields.transform((fields, context): Quota | undefined => {
  const { cpu, memory: memoryBytes, gpu, gpuModels: named, ...rest } = fields;
  const [gpuMillis, models = {}] = typeof gpu === 'object' ? [undefined, gpu] : [gpu, named];
  if (typeof gpu === 'object' && named)
    context.addIssue({
      code: 'custom',
      path: ['gpu'],
      message: 'beside gpuModels, must be a number for all models together',
    });
  const amounts = {
    cpuMillis: cpu,
    memoryBytes,
    gpuMillis,
    gpuModels: Object.keys(models).length > 0 ? models : undefined,
    custom: customOf(rest, context),
  };
  return Object.values(amounts).some((amount) => amount !== undefined) ? amounts : undefined;
});

/** Use is divided by the weight, and must stay a finite number. */
const weight = z
  .number()
  .min(0)
  .max(LIMITS.projectWeight)
  .refine(
    (amount) => amount <= 0 || amount >= 1 / LIMITS.projectWeight,
    `must be 0, or at least ${1 / LIMITS.projectWeight}`,
  );

const timeout = durationMs.refine((amount) => amount > 0, 'must be above zero');

export const projectFields = z.strictObject({
  name: projectName,
  parent: projectName.optional(),
  weight: weight.optional(),
  /** `cpu`, `memory`, `gpu`, `gpuModels`, and any custom resources. */
  guarantee: quotaInput.optional(),
  limit: quotaInput.optional(),
  ownerLimit: quotaInput.optional(),
  /** Below 0 it would refuse every job that names no priority. */
  maxPriority: priority.min(0).optional(),
  urgentPriority: priority.min(1).optional(),
  defaultTimeout: timeout.optional(),
  maxTimeout: timeout.optional(),
});

export function projectOf(fields: z.output<typeof projectFields>, context: z.RefinementCtx): Project {
  const { name, parent, weight = 1, defaultTimeout, maxTimeout, ...rest } = fields;
  const refuse = (field: string, message: string): void =>
    context.addIssue({ code: 'custom', path: [field], message });
  if (parent === name) refuse('parent', 'must be another project');
  if (defaultTimeout && maxTimeout && defaultTimeout > maxTimeout)
    refuse('defaultTimeout', `must be at most maxTimeout, ${formatDuration(maxTimeout)}`);
  if ((rest.urgentPriority ?? -Infinity) > (rest.maxPriority ?? Infinity))
    refuse('urgentPriority', `must be at most maxPriority, ${rest.maxPriority}`);
  const { gpuMillis = Infinity, gpuModels: models = {} } = rest.guarantee ?? {};
  const ofModels = Object.values(models).reduce((sum, amount) => sum + amount, 0);
  if (ofModels > gpuMillis)
    refuse(
      'guarantee',
      `gpu counts all models, so it must be at least the ${formatMillis(ofModels)} of gpuModels`,
    );
  return { name, parent, weight, ...rest, defaultTimeoutMs: defaultTimeout, maxTimeoutMs: maxTimeout };
}
