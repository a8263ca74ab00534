import { BerthError, type LedgerEvent } from '#contracts';
import type { Cancel, Clock } from '#runtime';

const MAX_WAITERS = 50_000;

export type Topic = 'events' | 'types' | `${'job' | 'group' | 'node' | 'input' | 'tunnel'} ${string}`;

interface Waiter {
  isReady(): boolean;
  wake(): void;
}

/** Queries that wait for something to happen. */
export class Waiters {
  private readonly byTopic = new Map<Topic, Set<Waiter>>();
  private readonly touched = new Set<Topic>();
  private count = 0;
  private roomFreed = false;
  private closed = false;

  constructor(private readonly clock: Clock) {}

  /** Calls `wake` once: when the topic is touched and `isReady`, or after `waitMs`. */
  add(topic: Topic, waitMs: number, isReady: () => boolean, wake: () => void): Cancel {
    if (this.count >= MAX_WAITERS) throw new BerthError('busy', 'too many queries are waiting; retry soon');
    const waiters = this.byTopic.get(topic) ?? new Set();
    const leave = (): void => {
      if (!waiters.delete(waiter)) return;
      this.count--;
      stopTimer();
      if (waiters.size === 0) this.byTopic.delete(topic);
    };
    const waiter: Waiter = {
      isReady,
      wake() {
        leave();
        wake();
      },
    };
    const stopTimer = this.clock.after(waitMs, waiter.wake);
    this.byTopic.set(topic, waiters.add(waiter));
    this.count++;
    return leave;
  }

  /** Looks, and again after each touch of the topic, until it sees what is awaited or the wait is over. */
  async poll<T>(
    topic: Topic,
    waitMs = 0,
    look: () => T | Promise<T>,
    isAwaited: (seen: T) => boolean,
  ): Promise<T> {
    const untilMs = this.clock.elapsedMs() + waitMs;
    for (let leftMs = waitMs; leftMs > 0 && !this.closed; leftMs = untilMs - this.clock.elapsedMs()) {
      // Listening starts before the look, so that a touch between the two is not slept through.
      let wake = (): void => undefined;
      const touched = new Promise<void>((resolve) => (wake = resolve));
      const cancel = this.add(topic, leftMs, () => true, wake);
      try {
        const seen = await look();
        if (isAwaited(seen)) return seen;
        await touched;
      } finally {
        cancel();
      }
    }
    return look();
  }

  wake(topic: Topic): void {
    this.touch(topic);
    this.wakeTouched();
  }

  touch(topic: Topic): void {
    if (this.byTopic.has(topic)) this.touched.add(topic);
  }

  touchTopicsOf({ type, data }: LedgerEvent): void {
    if (this.count === 0) return;
    this.touch('events');
    if (type === 'job.ended') this.touch(`job ${data.job}`);
    else if (type === 'group.placed' || type === 'group.removed') this.touch(`group ${data.group}`);
    else if (type === 'nodetype.applied') this.touch('types');
    else if ('node' in data) this.touch(`node ${data.node}`);
    // These free room on nodes that they do not name.
    if (['group.removed', 'group.yielded', 'group.preempted', 'preemption.dropped'].includes(type))
      this.roomFreed = true;
  }

  wakeTouched(): void {
    if (this.roomFreed)
      for (const topic of this.byTopic.keys()) if (topic.startsWith('node ')) this.touched.add(topic);
    this.roomFreed = false;
    for (const topic of this.touched)
      for (const waiter of this.byTopic.get(topic) ?? []) if (waiter.isReady()) waiter.wake();
    this.touched.clear();
  }

  /** For good: no poll waits any more. */
  wakeAll(): void {
    this.closed = true;
    for (const waiters of this.byTopic.values()) for (const waiter of waiters) waiter.wake();
  }
}
