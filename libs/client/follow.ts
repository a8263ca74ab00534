import type { ByteAnswer, ByteInput, ClientByteName } from '#contracts';
import type { ByteOptions, CallOptions } from './transport.js';

/** What reading output and writing input need of a client. */
export interface ByteServer {
  bytes<N extends ClientByteName>(
    name: N,
    input: ByteInput<N>,
    options?: ByteOptions,
  ): Promise<ByteAnswer<N>>;
}

export interface FollowOptions extends CallOptions {
  /** Keep waiting for more, through any outage. */
  follow?: boolean;
}

/** Also how long a frozen server can hold up a wait before another is asked. */
export const WAIT_MS = 10_000;

export function patient(options: FollowOptions): CallOptions {
  return {
    signal: options.signal,
    retryForMs: options.retryForMs ?? (options.follow ? Infinity : undefined),
  };
}
