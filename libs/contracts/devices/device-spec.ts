import { z } from 'zod';
import { amount } from './amount.js';
import { deviceCapacity } from './device-capacity.js';
import { attributeName, dnsLabel, labelKey, labelValue, SEMANTIC_VERSION } from './names.js';
import { nodeSelection } from './node-selection.js';
import { complain, exactlyOne, textUpTo, unique } from './rules.js';

const INT64 = 'expected a 64-bit integer, in quotes if it is beyond 2^53';

/** JSON numbers lose digits beyond 2^53, so such an integer travels as text. */
const int64Text = z
  .string()
  .regex(/^-?[1-9]\d{15,18}$/, { error: INT64, abort: true })
  .refine((text) => BigInt.asIntN(64, BigInt(text)) === BigInt(text), INT64);

const attribute = z
  .strictObject({
    int: z.union([z.int(), int64Text], INT64).optional(),
    bool: z.boolean().optional(),
    string: textUpTo(64).optional(),
    version: z
      .string()
      .max(64, { abort: true })
      .regex(SEMANTIC_VERSION, 'expected a semantic version, such as 1.2.3')
      .optional(),
  })
  .superRefine(exactlyOne('int', 'bool', 'string', 'version'));
export type DeviceAttribute = z.infer<typeof attribute>;

export const counters = z
  .record(dnsLabel, z.strictObject({ value: amount }))
  .refine(
    (all) => Object.keys(all).length >= 1 && Object.keys(all).length <= 32,
    'expected 1 to 32 counters',
  );

const taint = z.strictObject({
  key: labelKey,
  value: labelValue.optional(),
  effect: z.enum(['NoSchedule', 'NoExecute', 'None']),
  timeAdded: z.string().max(64).nullish(),
});
export type DeviceTaint = z.infer<typeof taint>;

/** A driver would report these. None runs, so nothing waits for them. */
const conditionTypes = z.array(labelKey).max(4).optional();

export const deviceSpec = z
  .strictObject({
    name: dnsLabel,
    attributes: z.record(attributeName, attribute).optional(),
    capacity: z.record(attributeName, deviceCapacity).optional(),
    consumesCounters: z
      .array(z.strictObject({ counterSet: dnsLabel, counters }))
      .max(32)
      .superRefine(unique('counterSet'))
      .optional(),
    taints: z.array(taint).max(16).optional(),
    allowMultipleAllocations: z.boolean().optional(),
    bindsToNode: z.boolean().optional(),
    bindingConditions: conditionTypes,
    bindingFailureConditions: conditionTypes,
    ...nodeSelection.shape,
  })
  .superRefine(({ attributes = {}, capacity = {}, allowMultipleAllocations }, context) => {
    if (Object.keys(attributes).length + Object.keys(capacity).length > 32)
      complain(context, [], 'at most 32 attributes and capacities together');
    for (const [name, { requestPolicy }] of Object.entries(capacity))
      if (requestPolicy && !allowMultipleAllocations)
        complain(context, ['capacity', name, 'requestPolicy'], 'needs allowMultipleAllocations: true');
  });
export type DeviceSpec = z.infer<typeof deviceSpec>;
