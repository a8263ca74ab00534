import { nodeFetch, Transport } from '#client/node';
import { WORKER_PATH, type ByteCall, type WorkerByteName } from '#contracts';
import type { Host } from '#runtime';

const STALLED_MS = 2000;
const WARN_EVERY_MS = 60_000;

export const httpBaseOf = (socketUrl: string): string => {
  const { origin, pathname } = new URL(socketUrl.replace(/^ws/, 'http'));
  return origin + pathname.slice(0, -WORKER_PATH.length);
};

/** The worker's way to the byte operations: HTTP to its gateways, on connections that Node keeps alive. */
export class ByteLink {
  private transport: Transport;
  private unanswered = 0;
  private movedAtMs = 0;
  private warnedAtMs = -Infinity;

  /** `urls` are those of the gateways' sockets. `ca` replaces the system's certificate authorities. */
  constructor(
    private readonly host: Host,
    private readonly access: { urls: string[]; token: string; ca?: Buffer },
  ) {
    this.transport = this.transportFrom(0);
  }

  readonly call: ByteCall<WorkerByteName> = async (name, input, options) => {
    const answer = this.transport.bytes(name, input, options);
    // A long poll's silence shows nothing.
    if ('waitMs' in input) return answer;
    const { clock } = this.host;
    if (this.unanswered++ === 0) this.movedAtMs = clock.elapsedMs();
    try {
      return await answer;
    } finally {
      this.unanswered--;
      this.movedAtMs = clock.elapsedMs();
    }
  };

  /** Calls are waiting, and none has been answered lately. */
  get isStalled(): boolean {
    return this.unanswered > 0 && this.host.clock.elapsedMs() - this.movedAtMs > STALLED_MS;
  }

  /** The gateway that has the worker's socket is the first to know its attempts, and workers are spread over them. */
  prefer(url: string): void {
    this.transport = this.transportFrom(this.access.urls.indexOf(url));
  }

  private transportFrom(first: number): Transport {
    const { urls, token, ca } = this.access;
    return new Transport({
      url: [...urls.slice(first), ...urls.slice(0, first)].map(httpBaseOf),
      token,
      fetch: nodeFetch(ca),
      retryForMs: Infinity,
      onRetry: ({ message }, failingForMs) => failingForMs >= STALLED_MS && this.warn(message),
    });
  }

  private warn(cause: string): void {
    const { clock, log } = this.host;
    if (clock.elapsedMs() - this.warnedAtMs < WARN_EVERY_MS) return;
    this.warnedAtMs = clock.elapsedMs();
    log.warn({ cause }, 'input, output and files are held up; trying again');
  }
}
