import { LIMITS } from '#contracts';
import type { Cancel } from '#runtime';
import type { Attempt } from './attempt.js';
import type { WorkerPorts } from './ports.js';

interface QueueOwner {
  all(): Iterable<Attempt>;
  /** Its turn has come. False if it cannot start. */
  start(attempt: Attempt): boolean;
}

/**
 * The attempts that were queued ahead, until their turn.
 *
 * Each attempt to which the ledger has given room stands for one task's room, also once it is over: the ledger passes
 * that on for as long as anything is queued. So a queued attempt starts when fewer of its queue run than have room.
 */
export class TaskQueues {
  /** By key, oldest first, with the time at which each is given back. */
  private readonly queues = new Map<string, Map<Attempt, number>>();
  private cancelExpiry: Cancel | undefined;

  constructor(
    private readonly ports: Pick<WorkerPorts, 'host' | 'machine'>,
    private readonly owner: QueueOwner,
  ) {}

  has(attempt: Attempt): boolean {
    return !!this.queues.get(attempt.queue ?? '')?.has(attempt);
  }

  /** Whether there is work to go on with after this attempt. */
  goesOnAfter({ queue = '' }: Attempt): boolean {
    return this.queues.has(queue);
  }

  add(attempt: Attempt, key: string): void {
    const untilMs = this.ports.machine.uptimeMs() + LIMITS.queuedAheadMs;
    this.queues.set(key, (this.queues.get(key) ?? new Map<Attempt, number>()).set(attempt, untilMs));
    this.cancelExpiry ??= this.ports.host.clock.after(LIMITS.queuedAheadMs, () => this.expire());
  }

  delete(attempt: Attempt): void {
    const queue = this.queues.get(attempt.queue ?? '');
    if (queue?.delete(attempt) && queue.size === 0) this.queues.delete(attempt.queue ?? '');
  }

  /** Starts what has room, by default in every queue. */
  advance(keys: Iterable<string> = this.queues.keys()): void {
    for (const key of keys)
      for (const [attempt, untilMs] of this.queues.get(key) ?? []) {
        if (!this.hasRoom(key)) break;
        const isInTime = this.ports.machine.uptimeMs() < untilMs;
        if (!isInTime || !this.owner.start(attempt)) this.giveBack([key]);
      }
  }

  giveBack(keys: Iterable<string> = this.queues.keys()): void {
    for (const key of keys) {
      const queue = this.queues.get(key);
      this.queues.delete(key);
      for (const attempt of queue?.keys() ?? []) attempt.giveBack();
    }
  }

  stop(): void {
    this.cancelExpiry?.();
  }

  private hasRoom(key: string): boolean {
    let room = 0;
    for (const attempt of this.owner.all())
      if (attempt.queue === key)
        room += Number(attempt.hasRoom) - Number(attempt.isActive && !this.has(attempt));
    return room > 0;
  }

  /** Something ahead of them is not short after all, and another node may be idle. */
  private expire(): void {
    const nowMs = this.ports.machine.uptimeMs();
    let nextAtMs = Infinity;
    for (const [key, queue] of this.queues) {
      const [untilMs = 0] = queue.values();
      if (untilMs <= nowMs) this.giveBack([key]);
      else nextAtMs = Math.min(nextAtMs, untilMs);
    }
    this.cancelExpiry =
      nextAtMs < Infinity ? this.ports.host.clock.after(nextAtMs - nowMs, () => this.expire()) : undefined;
  }
}
