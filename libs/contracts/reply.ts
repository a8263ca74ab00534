// Between an error that is thrown and the reply that carries it.
import type { Reply } from './api/index.js';
import { BerthError } from './errors.js';

/** Of any other error than a `BerthError`, the caller is told nothing. */
export function refusal(error: unknown): Reply<never> {
  const known = error instanceof BerthError ? error : new BerthError('internal', 'the request failed');
  return { ok: false, error: known.toJSON() };
}

/** Throws if the reply is a refusal. */
export function assertOk<R>(reply: Reply<R>): asserts reply is Extract<Reply<R>, { ok: true }> {
  if (!reply.ok) throw new BerthError(reply.error.code, reply.error.message);
}

export function resultOf<R>(reply: Reply<R>): R {
  assertOk(reply);
  return reply.result;
}
