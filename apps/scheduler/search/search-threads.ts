import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Allocation, DeviceProblem } from '#domain/devices/allocator';
import type { Cancel, Host } from '#runtime';
import type { RunningSearch } from '../core/index.js';
import { type SearchOrder, STOP_CAUSES } from './messages.js';

const IDLE_MS = 30_000;
const HEAP_MEBIBYTES = 256;

/** Runs each search on a thread. Threads start when needed and end when idle; the core bounds their number. */
export class SearchThreads {
  private readonly idle = new Map<Worker, Cancel>();

  constructor(private readonly host: Host) {}

  search(problem: DeviceProblem): RunningSearch {
    const stop = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
    return {
      result: this.run({ problem, stop }),
      stop: (cause) => void Atomics.compareExchange(stop, 0, 0, STOP_CAUSES.indexOf(cause)),
    };
  }

  private async run(order: SearchOrder): Promise<Allocation> {
    try {
      const thread = this.take();
      thread.postMessage(order);
      const [allocation] = (await once(thread, 'message')) as [Allocation];
      const end = (): void => {
        this.idle.delete(thread);
        void thread.terminate();
      };
      this.idle.set(thread, this.host.clock.after(IDLE_MS, end));
      return allocation;
    } catch (err) {
      this.host.log.error({ err }, 'a device search failed');
      return { verdict: 'error', reason: 'the device search failed' };
    }
  }

  private take(): Worker {
    for (const [thread, cancelEnd] of this.idle) {
      cancelEnd();
      this.idle.delete(thread);
      return thread;
    }
    const resourceLimits = { maxOldGenerationSizeMb: HEAP_MEBIBYTES };
    return new Worker(new URL('./thread-main.js', import.meta.url), { resourceLimits });
  }
}
