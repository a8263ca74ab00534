import { z } from 'zod';
import { demandFields, demandOf, strategyInput, type DemandRequest, type Strategy } from './demand.js';
import { LIMITS } from './limits.js';
import { name, projectName } from './names.js';

export const groupState = z.enum(['PENDING', 'CREATED', 'RESCHEDULING', 'REMOVED']);
export type GroupState = z.infer<typeof groupState>;

export interface GroupRequest {
  name: string;
  project?: string;
  strategy: Strategy;
  priority: number;
  bundles: DemandRequest[];
}

const bundleInput = z.strictObject({
  ...demandFields,
  /** Repeats this bundle. */
  count: z.int().min(1).max(LIMITS.bundles).optional(),
});

export const groupFields = z.strictObject({
  name,
  project: projectName.optional(),
  strategy: strategyInput.optional(),
  priority: z.int().min(-1e6).max(1e6).optional(),
  bundles: z.array(bundleInput).min(1, 'a group needs at least one bundle'),
});

export function groupRequestOf(group: z.output<typeof groupFields>, context: z.RefinementCtx): GroupRequest {
  if (group.bundles.reduce((total, bundle) => total + (bundle.count ?? 1), 0) > LIMITS.bundles) {
    context.addIssue({ code: 'custom', path: ['bundles'], message: `must be at most ${LIMITS.bundles}` });
    return z.NEVER;
  }
  const bundles = group.bundles.flatMap((fields, index) => {
    const bundle = demandOf(fields, 0);
    if (!(bundle.cpuMillis || bundle.memoryBytes || bundle.custom || bundle.gpu || bundle.claims)) {
      context.addIssue({
        code: 'custom',
        path: ['bundles', index],
        message: 'reserves nothing; give it cpu, memory, gpu, resources or claims',
      });
    }
    return Array<DemandRequest>(fields.count ?? 1).fill(bundle);
  });
  return {
    name: group.name,
    project: group.project,
    strategy: group.strategy ?? 'PACK',
    priority: group.priority ?? 0,
    bundles,
  };
}

export const groupInput = groupFields.transform(groupRequestOf);
export type GroupInput = z.input<typeof groupInput>;
