import {
  Controller,
  Inject,
  Injectable,
  Module,
  type BeforeApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { OnStream, StreamServer } from '#bus';
import type { LedgerEntry } from '#contracts';
import { Follower, type GcsLink, type Host, type LedgerListener, type LedgerProgress } from '#runtime';
import { BusModule, GCS_LINK } from './bus.module.js';
import { HALTED, HealthModule, Readiness } from './health.module.js';
import { HOST } from './host.module.js';
import { Metrics, MetricsModule } from './metrics.module.js';

/** The followers of one service. The autoscaler starts a new one each term; the others have one for life. */
@Injectable()
export class LedgerFeed implements BeforeApplicationShutdown {
  readonly followers = new Set<Follower>();

  constructor(
    @Inject(HOST) private readonly host: Host,
    @Inject(GCS_LINK) private readonly gcs: GcsLink,
  ) {}

  /** Starts feeding the listener from the ledger, until `ended` fires or the service stops. */
  follow(listener: LedgerListener, ended?: AbortSignal): LedgerProgress {
    const follower = new Follower(this.host, this.gcs, listener);
    if (ended?.aborted) return follower;
    this.followers.add(follower);
    ended?.addEventListener('abort', () => {
      follower.stop();
      this.followers.delete(follower);
    });
    follower.start();
    return follower;
  }

  get position(): number {
    return Math.max(0, ...[...this.followers].map((follower) => follower.cursor.position));
  }

  get halted(): boolean {
    return [...this.followers].some((follower) => follower.halted);
  }

  beforeApplicationShutdown(): void {
    for (const follower of this.followers) follower.stop();
  }
}

@Controller()
class LedgerController {
  constructor(@Inject(LedgerFeed) private readonly feed: LedgerFeed) {}

  @OnStream('events')
  receive(entries: LedgerEntry[]): void {
    for (const follower of this.feed.followers) follower.offer(entries);
  }
}

@Module({
  imports: [BusModule, HealthModule, MetricsModule],
  controllers: [LedgerController],
  providers: [LedgerFeed],
  exports: [LedgerFeed],
})
export class LedgerFeedModule implements OnModuleInit {
  constructor(
    @Inject(LedgerFeed) private readonly feed: LedgerFeed,
    @Inject(StreamServer) private readonly streams: StreamServer,
    @Inject(Readiness) private readonly readiness: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  onModuleInit(): void {
    const { feed, streams, readiness, metrics } = this;
    streams.readWhile('events', () => feed.followers.size > 0);
    readiness.addCondition(
      () => !feed.halted,
      () => HALTED,
    );
    metrics.gauge('berth_ledger_position', 'The last event that was applied.', () => feed.position);
  }
}
