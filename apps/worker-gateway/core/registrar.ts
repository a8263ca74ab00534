import { BerthError, type Hello } from '#contracts';
import { sha256Hex, sleep, type Answer } from '#runtime';
import type { GatewayPorts } from './ports.js';

const MAX_IN_FLIGHT = 256;
const RETRY_MS = 200;
/** After this the worker is turned away, so that it tries another gateway. */
const PATIENCE_MS = 4000;

/** Registers connections with gcs, a bounded number at a time, since after an outage every worker comes at once. */
export class Registrar {
  private inFlight = 0;
  private readonly waiting: (() => void)[] = [];

  constructor(
    private readonly ports: GatewayPorts,
    private readonly gateway: string,
  ) {}

  /** Throws a BerthError. */
  async register(
    { type, protocol, token, ...hello }: Hello,
    connection: string,
    isWanted: () => boolean,
  ): Promise<Answer<'node.register'>> {
    const { host, gcs } = this.ports;
    const giveUpAtMs = host.clock.elapsedMs() + PATIENCE_MS;
    if (this.inFlight >= MAX_IN_FLIGHT) await new Promise<void>((resolve) => this.waiting.push(resolve));
    else this.inFlight++;
    try {
      while (isWanted()) {
        try {
          return await gcs.call('node.register', {
            ...hello,
            gateway: this.gateway,
            connection,
            digest: sha256Hex(token),
          });
        } catch (err) {
          if (!(err instanceof BerthError && err.retryable) || host.clock.elapsedMs() > giveUpAtMs) throw err;
          await sleep(host.clock, RETRY_MS);
        }
      }
      throw new BerthError('unavailable', 'the connection closed');
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.inFlight--;
    }
  }
}
