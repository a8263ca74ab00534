import { z } from 'zod';
import { errorBody, type ErrorBody } from '../errors.js';
import { LIMITS } from '../limits.js';
import { count, text } from '../names.js';

/** The least role that may call an operation. `service` is for Berth's own services alone. */
export type Access = 'reader' | 'submitter' | 'administrator' | 'service';

export interface Operation<I extends z.ZodType = z.ZodType, R extends z.ZodType = z.ZodType> {
  access: Access;
  summary: string;
  input: I;
  result: R;
}

export function operation<I extends z.ZodType, R extends z.ZodType>(
  access: Access,
  summary: string,
  input: I,
  result: R,
): Operation<I, R> {
  return { access, summary, input, result };
}

export const nothing = z.strictObject({});

/** Holds the answer back for up to this long, until the thing awaited has happened. */
export const waitMs = count.max(LIMITS.waitMs).optional();

/** Answers as at this position of the ledger. */
export const at = z.int().min(1).optional();

const PART_MS = 1000;

/** How much longer than an ordinary answer a healthy gcs may take over this input, which may be unchecked. */
export function slowMsOf(input: unknown): number {
  const { waitMs, parts } = Object(input) as { waitMs?: unknown; parts?: unknown };
  if (Array.isArray(parts)) return LIMITS.waitMs + Math.min(parts.length, LIMITS.appliedParts) * PART_MS;
  return typeof waitMs === 'number' ? Math.max(0, Math.min(waitMs, LIMITS.waitMs)) : 0;
}

/** The body of a NATS request. Over HTTP these are the Authorization and Idempotency-Key headers, and the body. */
export const request = z.strictObject({
  token: z.string().max(512).optional(),
  /** A command that is sent again with the same key acts once, and gets the first reply. */
  key: text(128).min(1).optional(),
  /** Which service is calling; honoured only with the service token. */
  service: z.enum(['scheduler', 'worker-gateway', 'autoscaler']).optional(),
  input: z.unknown().optional(),
});
export type Request = z.infer<typeof request>;

export const reply = z.discriminatedUnion('ok', [
  z.strictObject({ ok: z.literal(true), position: count, result: z.unknown() }),
  z.strictObject({ ok: z.literal(false), error: errorBody }),
]);

/** `position` is how far the ledger was committed when the answer was made. */
export type Reply<R = unknown> = { ok: true; position: number; result: R } | { ok: false; error: ErrorBody };
