import type { EventData, LedgerEvent } from '#contracts';
import { Check } from './check.js';
import type { TaskCheck } from './tasks.js';

/** The attempts of one job and size on one node. */
interface Queue {
  readonly holders: Set<string>;
  /** Oldest first. */
  readonly queued: Set<string>;
}

function keyOf({ job, node, resources }: EventData<'attempt.placed'>): string {
  const { cpuMillis, memoryBytes, custom } = resources;
  return `${job} ${node} ${cpuMillis} ${memoryBytes} ${custom ? JSON.stringify(custom) : ''}`;
}

/**
 * An attempt is queued ahead only behind one of its own job and size on that node, and never if it is of a gang or at
 * most once. Room is passed on to the first that is queued, and never freed while one is: its worker may have started it.
 */
export class QueueAheadCheck extends Check {
  private readonly queues = new Map<string, Queue>();
  /** The key of each attempt that is in one. */
  private readonly keys = new Map<string, string>();

  constructor(
    report: (message: string) => void,
    private readonly tasks: TaskCheck,
  ) {
    super(report);
  }

  see({ type, data }: LedgerEvent): void {
    if (type === 'attempt.placed') this.place(data);
    else if (type === 'attempt.released' || type === 'attempt.ended') this.letGo(data);
    else if (type === 'attempt.preempted' && this.queueOf(data.attempt)?.queued.size)
      this.report(`attempt ${data.attempt} is preempted while its room would be passed on`);
  }

  private queueOf(attempt: string): Queue | undefined {
    return this.queues.get(this.keys.get(attempt) ?? '');
  }

  private place(placed: EventData<'attempt.placed'>): void {
    const { attempt, queuedAhead, devices, group } = placed;
    const spec = this.tasks.jobs.get(placed.job)?.spec;
    if (!spec || spec.tasks === 1 || spec.gang || spec.atMostOnce || devices || group !== undefined) {
      if (queuedAhead) this.report(`attempt ${attempt} is queued ahead, though work of its kind never is`);
      return;
    }
    const key = keyOf(placed);
    const queue = this.queues.get(key) ?? { holders: new Set(), queued: new Set() };
    if (queuedAhead && queue.holders.size === 0)
      this.report(`attempt ${attempt} is queued ahead behind nothing of its job and size`);
    (queuedAhead ? queue.queued : queue.holders).add(attempt);
    this.queues.set(key, queue);
    this.keys.set(attempt, key);
  }

  private letGo({ attempt, successor }: EventData<'attempt.released'>): void {
    const [key = '', queue] = [this.keys.get(attempt), this.queueOf(attempt)];
    const [first] = queue?.holders.delete(attempt) ? queue.queued : [];
    if (successor !== first)
      this.report(
        `attempt ${attempt} passes its room to ${successor ?? 'none'}, and ${first ?? 'none'} is next`,
      );
    if (!queue) return;
    this.keys.delete(attempt);
    queue.queued.delete(first ?? attempt);
    if (first !== undefined) queue.holders.add(first);
    if (queue.holders.size + queue.queued.size === 0) this.queues.delete(key);
  }
}
