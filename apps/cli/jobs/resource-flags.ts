/** The flags for what a task needs, which `run`, `update` and `retry` share. */
import type { Command } from 'commander';
import type { z } from 'zod';
import type { resourceChange } from '#contracts';
import { listed, repeated, splitPair } from '../flags.js';

export type ResourceFields = z.input<typeof resourceChange>;

export type ResourceFlags = Omit<ResourceFields, 'resources' | 'claims'> & {
  resource?: string[];
  claim?: string[];
};

/** For `checkFlags`: the fields whose flags are spelled otherwise. */
export const RESOURCE_FLAG_NAMES = { resources: '--resource', claims: '--claim' };

/** The defaults hold only for a new job. Elsewhere, what is not given stays as it is. */
export function addResourceFlags(command: Command, { isNewJob = false } = {}): Command {
  const byDefault = (value: string): string => (isNewJob ? ` (default: ${value})` : '');
  return command
    .option('--cpu <cores>', `such as 2, 0.5 or 500m${byDefault('1')}`)
    .option('--memory <size>', `such as 512Mi, 4Gi or 4GB${byDefault('none is reserved')}`)
    .option('--max-memory <size>', 'the most that a task killed for memory is retried with')
    .option('--gpu <count>', 'whole GPUs, or a fraction of one')
    .option('--gpu-model <model>', 'such as A100; repeat it to accept any of several', listed)
    .option('--gpu-memory <size>', 'the least memory that each GPU has')
    .option('--claim <name>', 'an applied ResourceClaim or template (repeatable)', listed)
    .option('--resource <name=amount>', 'a custom resource (repeatable)', listed)
    .option(
      '--selector <selector>',
      'node labels: k=v, k!=v, "k in (a,b)", "k notin (a,b)" (repeatable)',
      repeated,
    );
}

/** The fields that these flags stand for, unchecked. Any other flag is left out. */
export function resourceFieldsOf(flags: ResourceFlags): ResourceFields {
  const { cpu, memory, maxMemory, gpu, gpuModel, gpuMemory, selector, resource, claim } = flags;
  return {
    cpu,
    memory,
    maxMemory,
    gpu,
    gpuModel,
    gpuMemory,
    selector,
    resources: resource && Object.fromEntries(resource.map((pair) => splitPair('--resource', pair))),
    claims: claim,
  };
}
