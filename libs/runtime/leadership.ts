import { UnreadableEvent } from '#contracts';
import { repeat, sleep } from './clock.js';
import type { Host } from './host.js';
import { runUntil } from './retry.js';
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
  /** The store holds an event that this release cannot read, so this process will never lead. */
  halted = false;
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
    const stopped = (): boolean => this.halted || this.stopping.signal.aborted;
    const policy = { delayMs: STANDBY_POLL_MS, warning: 'cannot lead; trying again', stopped };
    this.campaign = runUntil(this.host, policy, async () => {
      const head = await this.store.acquire(this.holder, LEASE_MS);
      if (head) await this.serve(head);
      if (!stopped()) await sleep(this.host.clock, STANDBY_POLL_MS);
    });
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.campaign;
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
    } catch (error) {
      if (!(error instanceof UnreadableEvent)) throw error;
      await this.halt(head, error);
    } finally {
      end();
      stopRenewing();
      this.stopping.signal.removeEventListener('abort', end);
    }
    if (this.halted || this.stopping.signal.aborted) await this.store.resign(head.epoch);
  }

  /** Exiting would not do: a supervisor would start the process again, and it would take the lease each time. */
  private async halt(head: Head, error: UnreadableEvent): Promise<void> {
    // A restore in the middle of a load also breaks the chain. The fence shows that one history was read.
    if (!(await this.store.append(head, { entries: [], replies: [], records: [] })))
      throw new Error('the store changed while it was being loaded');
    this.halted = true;
    this.host.log.error({ position: error.position }, `this process will not lead: ${error.message}`);
  }
}
