import { isRetryable } from '#contracts';
import { retry, sleep, type Host } from '#runtime';

const RETRY_MS = 100;
const BATCH_BYTES = 512 * 1024;

interface Entry<T> {
  item: T;
  sizeBytes: number;
  /** `accepted` is false if gcs refused the batch for good. */
  done?(accepted: boolean): void;
}

/**
 * Sends items to gcs in order, through any outage. With one batch in flight, an idle queue adds no delay
 * and a busy one sends what has gathered. Those who add to it keep it bounded.
 */
export class BatchQueue<T> {
  private readonly waiting: Entry<T>[] = [];
  private running = false;
  private stopped = false;

  constructor(
    private readonly host: Host,
    private readonly send: (items: T[]) => Promise<unknown>,
  ) {}

  add(entry: Entry<T>): void {
    this.waiting.push(entry);
    if (!this.running) void this.run();
  }

  stop(): void {
    this.stopped = true;
  }

  private async run(): Promise<void> {
    this.running = true;
    await sleep(this.host.clock, 0);
    while (this.waiting.length > 0 && !this.stopped) {
      const batch = this.takeBatch();
      const accepted = await this.deliver(batch.map(({ item }) => item));
      for (const entry of batch) entry.done?.(accepted);
    }
    this.running = false;
  }

  private takeBatch(): Entry<T>[] {
    let count = 0;
    let bytes = 0;
    for (const { sizeBytes } of this.waiting) {
      bytes += sizeBytes;
      if (bytes > BATCH_BYTES && count > 0) break;
      count++;
    }
    return this.waiting.splice(0, count);
  }

  private async deliver(items: T[]): Promise<boolean> {
    const retryIf = (error: unknown): boolean => isRetryable(error) && !this.stopped;
    try {
      await retry(this.host, { delayMs: RETRY_MS, retryIf }, () => this.send(items));
      return true;
    } catch (err) {
      if (!isRetryable(err)) this.host.log.error({ err }, 'gcs refused what workers sent');
      return false;
    }
  }
}
