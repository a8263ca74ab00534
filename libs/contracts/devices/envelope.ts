import { z } from 'zod';
import { dnsName, driverName } from './names.js';
import { textUpTo } from './rules.js';

export const DRA_API_VERSION = 'resource.k8s.io/v1';
const MAX_TEXT_BYTES = 10 * 1024;

/** What every object has. Of what `kubectl get -o yaml` adds, the metadata is dropped here. */
export const envelope = {
  apiVersion: z.literal(DRA_API_VERSION),
  metadata: z.object({ name: dnsName }),
  status: z.unknown().optional(),
};

/** Another cluster's allocation means nothing in this one. */
export function withoutStatus<T extends { status?: unknown }>(object: T): T {
  const copy = { ...object };
  delete copy.status;
  return copy;
}

export const selectors = z
  .array(z.strictObject({ cel: z.strictObject({ expression: textUpTo(MAX_TEXT_BYTES).min(1) }) }))
  .max(32);

export const opaqueConfig = z.strictObject({
  driver: driverName,
  parameters: z
    .record(z.string(), z.unknown())
    .refine((value) => JSON.stringify(value).length <= MAX_TEXT_BYTES, `at most ${MAX_TEXT_BYTES} bytes`),
});
