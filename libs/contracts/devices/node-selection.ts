import { z } from 'zod';
import { labelKey } from './names.js';
import { complain } from './rules.js';

const values = z.array(z.string().max(253)).max(1000);

const labelRequirement = z
  .strictObject({
    key: labelKey,
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt']),
    values: values.optional(),
  })
  .superRefine(({ operator, values = [] }, context) => {
    if (operator === 'In' || operator === 'NotIn') {
      if (values.length === 0) complain(context, ['values'], `${operator} needs at least one value`);
    } else if (operator === 'Gt' || operator === 'Lt') {
      if (!/^-?\d+$/.test(values.join())) complain(context, ['values'], `${operator} needs one integer`);
    } else if (values.length > 0) complain(context, ['values'], `${operator} takes no values`);
  });
export type NodeRequirement = z.infer<typeof labelRequirement>;

const nameRequirement = z.strictObject({
  key: z.literal('metadata.name'),
  operator: z.enum(['In', 'NotIn']),
  values: values.length(1),
});

const term = z.strictObject({
  matchExpressions: z.array(labelRequirement).max(32).optional(),
  matchFields: z.array(nameRequirement).max(32).optional(),
});

/** The ways in which a slice or a device says which nodes can reach it. */
export const nodeSelection = z.strictObject({
  nodeName: z.string().min(1).max(253).optional(),
  nodeSelector: z.strictObject({ nodeSelectorTerms: z.array(term).length(1) }).optional(),
  allNodes: z.literal(true).optional(),
});
export type DeviceNodeSelection = z.infer<typeof nodeSelection>;
