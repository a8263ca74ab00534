import { z } from 'zod';

/** Codes after which the same request, with the same key, should be sent again. */
const RETRYABLE = new Set(['unavailable', 'busy']);

const HTTP_STATUS = new Map([
  ['invalid', 400],
  ['unauthenticated', 401],
  ['forbidden', 403],
  ['output-pruned', 410],
  ['parameters-pruned', 410],
  ['results-pruned', 410],
  ['too-large', 413],
  ['busy', 429],
  ['internal', 500],
  ['unavailable', 503],
  ['halted', 503],
]);

export const errorBody = z.strictObject({ code: z.string(), message: z.string(), retryable: z.boolean() });
export type ErrorBody = z.infer<typeof errorBody>;

/** A refusal that a user can read. `code` is kebab-case, such as `invalid` or `unknown-job`. */
export class BerthError extends Error {
  override readonly name = 'BerthError';

  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  get retryable(): boolean {
    return RETRYABLE.has(this.code);
  }

  get httpStatus(): number {
    return HTTP_STATUS.get(this.code) ?? (this.code.startsWith('unknown-') ? 404 : 409);
  }

  toJSON(): ErrorBody {
    return { code: this.code, message: this.message, retryable: this.retryable };
  }
}

/** For bad input. */
export function invalid(message: string): BerthError {
  return new BerthError('invalid', message);
}

export function isRetryable(error: unknown): boolean {
  return error instanceof BerthError && error.retryable;
}
