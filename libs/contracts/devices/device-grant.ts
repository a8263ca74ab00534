import { z } from 'zod';
import { amountText } from './amount.js';

const name = z.string().min(1).max(253);

/** One device given to one request. It is the whole device unless it says otherwise. */
export const deviceGrant = z.strictObject({
  claim: name,
  request: name,
  driver: name,
  pool: name,
  device: name,
  /** Access for monitoring, which takes nothing from other users of the device. */
  adminAccess: z.literal(true).optional(),
  /** A fraction of the device. */
  shareMillis: z.int().min(1).max(1000).optional(),
  /** What it takes of each capacity of a device that allows multiple allocations. */
  consumed: z.record(name, amountText).optional(),
  /** For CUDA_VISIBLE_DEVICES. */
  gpuIndex: z.int().min(0).optional(),
  gpuUuid: z.string().max(64).optional(),
  gpuModel: z.string().max(253).optional(),
});
export type DeviceGrant = z.infer<typeof deviceGrant>;
