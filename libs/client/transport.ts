import {
  assertOk,
  BerthError,
  BYTES_PATH,
  decodePacket,
  encodePacket,
  LIMITS,
  NO_BYTES,
  reply,
  type ByteAnswer,
  type ByteInput,
  type ByteName,
  type Reply,
} from '#contracts';

export interface HttpRequest {
  method: 'POST' | 'PUT';
  headers: Record<string, string>;
  body: string | Uint8Array<ArrayBuffer>;
  signal: AbortSignal;
}

/** The part of `fetch` that the client needs. What it throws counts as an outage, unless it is a `BerthError`. */
export type Fetch = (
  url: string,
  request: HttpRequest,
) => Promise<{ status: number; text(): Promise<string>; arrayBuffer(): Promise<ArrayBuffer> }>;

export interface CallOptions {
  signal?: AbortSignal;
  /** How long to keep trying while the cluster is busy or out of reach. `Infinity` rides out any outage. */
  retryForMs?: number;
}

export interface ClientOptions {
  /** Where gcs answers. Several, as a list or joined by commas, are tried in turn. */
  url: string | readonly string[];
  token: string;
  fetch?: Fetch;
  /** The default for every call: 30 s. */
  retryForMs?: number;
  /** A try with no answer for this long is given up; each further one may take twice as long. Default: 2 s. */
  stallMs?: number;
  /** Told of each failed try that will be repeated, with how long the call has been failing. */
  onRetry?: (error: BerthError, failingForMs: number) => void;
}

export interface Call extends CallOptions, Omit<HttpRequest, 'signal'> {
  path: string;
  /** How long a healthy server may take on top of an ordinary answer. */
  slowMs: number;
  /** Its answer is a packet. A refusal is JSON all the same. */
  packet?: boolean;
}

export interface ByteOptions extends CallOptions {
  body?: Uint8Array;
}

interface Answer {
  result: unknown;
  body?: Uint8Array;
}

/** What a line must carry, or its server counts as stalled. */
export const SLOWEST_BYTES_PER_MS = 250;

const MAX_STALL_MS = 30_000;
/** Short enough that a standby is found soon after it takes over. */
const MAX_PAUSE_MS = 400;

function baseOf(typed: string): string {
  const url = URL.canParse(typed) ? new URL(typed) : undefined;
  if (!url || !/^https?:$/.test(url.protocol))
    throw new BerthError(
      'invalid',
      `the cluster's URL must start with http:// or https://, unlike "${typed}"`,
    );
  return url.origin + url.pathname.replace(/\/$/, '');
}

/** Each of the cluster's addresses, in one spelling. */
export function addressesOf(url: ClientOptions['url']): string[] {
  const typed = [url].flat().flatMap((list) => list.split(','));
  const bases = typed.flatMap((one) => (one.trim() ? [baseOf(one.trim())] : []));
  if (bases.length === 0) throw new BerthError('invalid', "the cluster's URL is empty");
  return bases;
}

export function pause(durationMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, durationMs);
    signal?.addEventListener('abort', end);
  });
}

function readReply(base: string, status: number, body: string): Reply {
  try {
    const read = JSON.parse(body) as Reply;
    // Only the fields used here are checked, so that a later server may add others.
    if (read.ok === true || reply.options[1].shape.error.loose().safeParse(read.error).success) return read;
  } catch {
    // A proxy's error page is told by its status, below.
  }
  const code = status === 429 ? 'busy' : status >= 502 && status <= 504 ? 'unavailable' : 'bad-reply';
  throw new BerthError(code, `${base} answered HTTP ${status}, and not as Berth does`);
}

function causeOf(error: unknown): { code?: string; message: string } {
  const { cause } = error as Error;
  return (cause instanceof Error ? cause : error) as Error;
}

/** Sends each call until some server answers it. Repeats are safe: a command carries the same key each time. */
export class Transport {
  private readonly bases: string[];
  /** Counts failovers; calls stay with the server that answered last. */
  private turn = 0;

  constructor(private readonly options: ClientOptions) {
    this.bases = addressesOf(options.url);
    if (!/^[!-~]*$/.test(options.token))
      throw new BerthError('invalid', 'the token holds a space or another character that no token has');
  }

  get base(): string {
    return this.bases[this.turn % this.bases.length] ?? '';
  }

  async bytes<N extends ByteName>(
    name: N,
    input: ByteInput<N>,
    { body = NO_BYTES, ...options }: ByteOptions = {},
  ): Promise<ByteAnswer<N>> {
    const { waitMs = 0 } = input as { waitMs?: number };
    return (await this.send({
      ...options,
      method: 'POST',
      path: `${BYTES_PATH}/${name}`,
      headers: { 'content-type': 'application/octet-stream' },
      body: encodePacket(input, body),
      slowMs: waitMs + LIMITS.packetBodyBytes / SLOWEST_BYTES_PER_MS,
      packet: true,
    })) as ByteAnswer<N>;
  }

  async send(call: Call): Promise<Answer> {
    const retryForMs = call.retryForMs ?? this.options.retryForMs ?? 30_000;
    let stallMs = this.options.stallMs ?? 2000;
    let failingSinceMs: number | undefined;
    for (let tries = 1; ; tries++) {
      call.signal?.throwIfAborted();
      const turn = this.turn;
      const startedAtMs = performance.now();
      try {
        return await this.sendOnce(this.base, call, stallMs + call.slowMs);
      } catch (error) {
        if (!(error instanceof BerthError) || !error.retryable) throw error;
        const nowMs = performance.now();
        failingSinceMs ??= Math.min(nowMs, startedAtMs + call.slowMs);
        if (nowMs - failingSinceMs >= retryForMs) throw error;
        this.options.onRetry?.(error, nowMs - failingSinceMs);
        if (nowMs - startedAtMs >= stallMs) stallMs = Math.min(stallMs * 2, MAX_STALL_MS);
        if (error.code !== 'busy' && this.turn === turn) this.turn++;
        if (error.code === 'busy' || tries % this.bases.length === 0)
          await pause(Math.min(25 * 2 ** tries, MAX_PAUSE_MS) * (0.5 + Math.random() / 2), call.signal);
      }
    }
  }

  private async sendOnce(base: string, call: Call, timeoutMs: number): Promise<Answer> {
    const { fetch = globalThis.fetch, token } = this.options;
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    const timer = setTimeout(abort, timeoutMs);
    call.signal?.addEventListener('abort', abort);
    let status, text;
    try {
      const response = await fetch(base + call.path, {
        method: call.method,
        headers: { ...call.headers, ...(token && { authorization: `Bearer ${token}` }) },
        body: call.body,
        signal: controller.signal,
      });
      status = response.status;
      if (call.packet && status === 200) {
        const { json, body } = decodePacket(new Uint8Array(await response.arrayBuffer()));
        return { result: json, body };
      }
      text = await response.text();
    } catch (error) {
      call.signal?.throwIfAborted();
      if (error instanceof BerthError) throw error;
      if (controller.signal.aborted) throw new BerthError('unavailable', `${base} does not answer`);
      const { code = '', message } = causeOf(error);
      if (/^ERR_SSL_WRONG|^EPROTO$/.test(code))
        throw new BerthError('bad-reply', `${base} does not speak TLS`);
      if (/CERT|SIGNATURE/.test(code))
        throw new BerthError('untrusted', `no trusted TLS connection to ${base}: ${message.trim()}`);
      throw new BerthError('unavailable', `cannot reach ${base}: ${message || code}`);
    } finally {
      clearTimeout(timer);
      call.signal?.removeEventListener('abort', abort);
    }
    const answer = readReply(base, status, text);
    assertOk(answer);
    return answer;
  }
}
