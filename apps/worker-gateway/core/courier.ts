import { BerthError } from '#contracts';
import { sleep, type Host } from '#runtime';

const RETRY_MS = 100;

export interface Parcel<T> {
  item: T;
  sizeBytes: number;
  /** `taken` is false if gcs refused the batch for good. */
  settle?(taken: boolean): void;
}

/**
 * Carries items to gcs in order, through any outage. With one batch in flight, an idle courier adds no delay
 * and a busy one sends what has gathered. Its senders bound the queue.
 */
export class Courier<T> {
  private readonly waiting: Parcel<T>[] = [];
  private running = false;
  private stopped = false;

  constructor(
    private readonly host: Host,
    private readonly batchBytes: number,
    private readonly send: (items: T[]) => Promise<unknown>,
  ) {}

  add(parcel: Parcel<T>): void {
    this.waiting.push(parcel);
    if (!this.running) void this.run();
  }

  stop(): void {
    this.stopped = true;
  }

  private async run(): Promise<void> {
    this.running = true;
    await sleep(this.host.clock, 0);
    while (this.waiting.length > 0 && !this.stopped) {
      let bytes = 0;
      const end = this.waiting.findIndex(({ sizeBytes }) => (bytes += sizeBytes) > this.batchBytes);
      const batch = this.waiting.splice(0, end < 0 ? this.waiting.length : Math.max(end, 1));
      const taken = await this.deliver(batch.map(({ item }) => item));
      for (const parcel of batch) parcel.settle?.(taken);
    }
    this.running = false;
  }

  private async deliver(items: T[]): Promise<boolean> {
    while (!this.stopped) {
      try {
        await this.send(items);
        return true;
      } catch (err) {
        if (!(err instanceof BerthError && err.retryable)) {
          this.host.log.error({ err }, 'gcs refused what workers sent');
          break;
        }
        await sleep(this.host.clock, RETRY_MS);
      }
    }
    return false;
  }
}
