import { z } from 'zod';
import { amount } from './amount.js';
import { selectors } from './envelope.js';
import { attributeName, dnsLabel, dnsName, labelKey, labelValue } from './names.js';
import { complain, exactlyOne, unique } from './rules.js';

const toleration = z
  .strictObject({
    key: labelKey.or(z.literal('')).optional(),
    operator: z.enum(['Equal', 'Exists', '']).optional(),
    value: labelValue.optional(),
    effect: z.enum(['NoSchedule', 'NoExecute', 'None', '']).optional(),
    tolerationSeconds: z.int().optional(),
  })
  .refine(({ operator, value }) => operator !== 'Exists' || !value, {
    path: ['value'],
    message: 'must be empty when the operator is Exists',
  });
export type DeviceToleration = z.infer<typeof toleration>;

const wanted = {
  deviceClassName: dnsName,
  selectors: selectors.optional(),
  allocationMode: z.enum(['ExactCount', 'All']).optional(),
  count: z.int().min(0).optional(),
  tolerations: z.array(toleration).max(16).optional(),
  capacity: z.strictObject({ requests: z.record(attributeName, amount).optional() }).optional(),
};

function checkCount(request: { allocationMode?: string; count?: number }, context: z.RefinementCtx): void {
  if (request.allocationMode === 'All' && request.count)
    complain(context, ['count'], 'must not be set when allocationMode is All');
}

const exactRequest = z
  .strictObject({ ...wanted, adminAccess: z.boolean().optional() })
  .superRefine(checkCount);
export type ExactDeviceRequest = z.infer<typeof exactRequest>;

const subrequest = z.strictObject({ name: dnsLabel, ...wanted }).superRefine(checkCount);

export const deviceRequest = z
  .strictObject({
    name: dnsLabel,
    exactly: exactRequest.optional(),
    firstAvailable: z.array(subrequest).max(8).superRefine(unique('name')).optional(),
  })
  .superRefine(exactlyOne('exactly', 'firstAvailable'));
export type DeviceRequest = z.infer<typeof deviceRequest>;
