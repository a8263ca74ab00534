import { Inject, Injectable } from '@nestjs/common';
import { Bus, Relay, RequestServer, type Publication } from '#bus';
import { BerthError, scalingSubject, type ScalingFact } from '#contracts';
import type { EventStore, Head, Host } from '#runtime';
import { HOST } from '#service';
import type { AutoscalerQueries, OnCommitted } from './core/index.js';
import { EVENT_STORE } from './storage.module.js';

const PUBLICATION: Publication = {
  kind: 'scaling',
  source: '/berth/autoscaler',
  subjectOf: (event) => scalingSubject(event as ScalingFact),
};

/** What only the leader does on the bus: it answers queries, and relays its events. */
@Injectable()
export class LeaderDuties {
  /** Of the steps that failed while this process led. */
  readonly failures = { launch: 0, join: 0, terminate: 0 };
  private current: AutoscalerQueries | undefined;

  constructor(
    @Inject(HOST) private readonly host: Host,
    @Inject(Bus) private readonly bus: Bus,
    @Inject(RequestServer) private readonly requests: RequestServer,
    @Inject(EVENT_STORE) private readonly store: EventStore,
  ) {}

  get leading(): boolean {
    return this.current !== undefined;
  }

  /** Those of the term that is running. */
  queries(): AutoscalerQueries {
    if (!this.current) throw new BerthError('unavailable', 'this autoscaler does not lead');
    return this.current;
  }

  begin(head: Head, queries: AutoscalerQueries, ended: AbortSignal): OnCommitted {
    const { host, bus, store } = this;
    this.current = queries;
    ended.addEventListener('abort', () => {
      this.current = undefined;
    });
    this.requests.lead(ended);
    const relay = new Relay(bus, { ...PUBLICATION, store }, head.position, ended);
    return (entries, events) => {
      relay.committed(entries);
      for (const { type, data } of events) {
        host.log.info({ ...data, spec: undefined }, type);
        if (type === 'instance.failed') this.failures[data.step]++;
      }
    };
  }
}
