import { repeat, sleep } from './clock.js';
import type { Host } from './host.js';
import type { EventStore, Head } from './store.js';

export const LEASE_MS = 1500;
const RENEW_EVERY_MS = 400;
const STANDBY_POLL_MS = 150;

/**
 * Leads for as long as it can, then stands by and leads again.
 *
 * The lease only decides when another process may take over. Safety comes from the fence on each
 * append, so a leader that has lost its lease without knowing can do no harm.
 */
export class Leadership {
  private readonly holder: string;
  private readonly stopping = new AbortController();
  private campaign: Promise<void> | undefined;

  constructor(
    private readonly host: Host,
    private readonly store: EventStore,
    /** Runs one term. It should return soon after `ended` fires; when it returns or throws, a new epoch is sought. */
    private readonly lead: (head: Head, ended: AbortSignal) => Promise<void>,
  ) {
    this.holder = host.randomId(16);
  }

  start(): void {
    this.campaign = this.run();
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.campaign;
  }

  private async run(): Promise<void> {
    let failing = false;
    while (!this.stopping.signal.aborted) {
      try {
        const head = await this.store.acquire(this.holder, LEASE_MS);
        failing = false;
        if (head) await this.serve(head);
      } catch (err) {
        if (!failing) this.host.log.warn({ err }, 'cannot lead; trying again');
        failing = true;
      }
      if (!this.stopping.signal.aborted) await sleep(this.host.clock, STANDBY_POLL_MS);
    }
  }

  private async serve(head: Head): Promise<void> {
    const term = new AbortController();
    const end = (): void => term.abort();
    this.stopping.signal.addEventListener('abort', end);
    const stopRenewing = repeat(this.host.clock, RENEW_EVERY_MS, async () => {
      if (!(await this.store.renew(head.epoch, LEASE_MS).catch(() => true))) end();
    });
    try {
      this.host.log.info({ epoch: head.epoch, position: head.position }, 'leading');
      if (!this.stopping.signal.aborted) await this.lead(head, term.signal);
    } finally {
      end();
      stopRenewing();
      this.stopping.signal.removeEventListener('abort', end);
    }
    if (this.stopping.signal.aborted) await this.store.resign(head.epoch);
  }
}
