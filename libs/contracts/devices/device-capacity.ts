import { z } from 'zod';
import { amount, amountOf } from './amount.js';
import { complain } from './rules.js';

const requestPolicy = z.strictObject({
  default: amount.optional(),
  validValues: z.array(amount).max(10).optional(),
  validRange: z.strictObject({ min: amount, max: amount.optional(), step: amount.optional() }).optional(),
});

function policyFault(policy: z.infer<typeof requestPolicy>, total: bigint): string | undefined {
  const { validRange: range, validValues = [] } = policy;
  if (!range && validValues.length === 0) return undefined;
  if (range && validValues.length > 0) return 'set only one of validValues, validRange';
  if (policy.default === undefined) return 'default is required with validValues or validRange';
  const usual = amountOf(policy.default);
  if (!range) {
    const values = validValues.map(amountOf);
    if (values.some((value, at) => value <= (values[at - 1] ?? -1n))) return 'validValues must ascend';
    if (values.some((value) => value > total)) return 'validValues must not exceed the capacity';
    return values.includes(usual) ? undefined : 'default must be one of validValues';
  }
  const min = amountOf(range.min);
  const max = range.max === undefined ? undefined : amountOf(range.max);
  if (min > total || (max ?? min) > total) return 'validRange must not exceed the capacity';
  if (usual < min || usual > (max ?? usual)) return 'default must lie within validRange';
  if (range.step === undefined) return undefined;
  const step = amountOf(range.step);
  if (step <= 0n || min + step > total) return 'step must be above zero, and min + step within the capacity';
  const onStep = [usual, max ?? min].every((value) => (value - min) % step === 0n);
  return onStep ? undefined : 'default and max must be a whole number of steps from min';
}

export const deviceCapacity = z
  .strictObject({ value: amount, requestPolicy: requestPolicy.optional() })
  .superRefine((capacity, context) => {
    const fault = capacity.requestPolicy && policyFault(capacity.requestPolicy, amountOf(capacity.value));
    if (fault) complain(context, ['requestPolicy'], fault);
  });
export type DeviceCapacity = z.infer<typeof deviceCapacity>;
