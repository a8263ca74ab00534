import { Controller, Inject } from '@nestjs/common';
import { OnStream } from '#bus';
import type { LedgerEntry } from '#contracts';
import { Follower, type GcsLink, type Host, type LedgerListener, type LedgerProgress } from '#runtime';

/** The followers of one service. The autoscaler starts a new one each term; the others have one for life. */
export class LedgerFeed {
  readonly followers = new Set<Follower>();

  constructor(
    private readonly host: Host,
    private readonly gcs: GcsLink,
  ) {}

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

  stop(): void {
    for (const follower of this.followers) follower.stop();
  }
}

@Controller()
export class LedgerController {
  constructor(@Inject(LedgerFeed) private readonly feed: LedgerFeed) {}

  @OnStream('events')
  receive(entries: LedgerEntry[]): void {
    for (const follower of this.feed.followers) follower.offer(entries);
  }
}
