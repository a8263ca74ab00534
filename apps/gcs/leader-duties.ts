import { Inject, Injectable } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import {
  announceLeader,
  Bus,
  keepStream,
  LEDGER_PUBLICATION,
  Relay,
  RequestServer,
  serveTeamConsumers,
} from '#bus';
import type { Cursor } from '#contracts';
import type { EventStore, Head } from '#runtime';
import { SETTINGS } from '#service';
import { FrontThread } from './api/front-thread.js';
import { CommitMetrics } from './commit-metrics.js';
import { Gcs, type TermObserver } from './core/index.js';
import type { Settings } from './settings.js';
import { EVENT_STORE } from './storage.module.js';

/** What only the leader does: it answers requests on the bus, has the front serve bytes, keeps the streams and relays the ledger. */
@Injectable()
export class LeaderDuties {
  private relay: Relay | undefined;

  constructor(
    @Inject(Bus) private readonly bus: Bus,
    @Inject(RequestServer) private readonly requests: RequestServer,
    @Inject(FrontThread) private readonly front: FrontThread,
    @Inject(CommitMetrics) private readonly metrics: CommitMetrics,
    @Inject(EVENT_STORE) private readonly store: EventStore,
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(ModuleRef) private readonly module: ModuleRef,
  ) {}

  get relayedPosition(): number {
    return this.relay?.published ?? 0;
  }

  begin(head: Head, ended: AbortSignal): TermObserver {
    const { bus, store } = this;
    this.requests.lead(ended);
    this.front.lead(head.position, ended);
    for (const cancel of [announceLeader(bus), keepStream(bus, 'views'), serveTeamConsumers(bus)])
      ended.addEventListener('abort', cancel);
    const diverged = (after: Cursor): Promise<void> => this.reportDivergence(after);
    const relay = new Relay(bus, { ...LEDGER_PUBLICATION, store, diverged }, head.position, ended);
    this.relay = relay;
    return {
      committed: (entries, events, tookMs) => {
        this.front.committed(events);
        relay.committed(entries);
        this.metrics.committed(events, tookMs);
      },
    };
  }

  /** The stream can be the only witness of a restore. Asking as a follower would has gcs record it. */
  private async reportDivergence(after: Cursor): Promise<void> {
    // Looked up late, since the core is made from this object.
    const core = this.module.get(Gcs);
    const token = this.settings.BERTH_SERVICE_TOKEN;
    const reply = await core.handle('ledger.read', { token, input: { after } });
    if (!reply.ok && reply.error.retryable) throw new Error(reply.error.message);
  }
}
