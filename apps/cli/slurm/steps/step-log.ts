/**
 * How the steps of one job take turns, with no process that is in charge.
 *
 * Each srun appends lines to one file: that it has come, what it takes, and that it is done. Appends are atomic, so the
 * order of arrival numbers the steps. A step takes its part once every earlier one has taken its own, and so no two
 * decide at once. One that was killed is known by its process being gone.
 */
import { appendFileSync, closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Share } from './layout.js';

const POLL_MS = 50;

type Entry = { pid: number } | { step: number; takes: Share[] } | { done: number };

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export class StepLog {
  /** This step's number, from 0. */
  readonly step: number;
  private readonly descriptor: number;
  private readonly live = new Map<number, { pid: number; takes?: Share[] }>();
  private arrivals = 0;
  private readBytes = 0;

  constructor(path: string) {
    this.descriptor = openSync(path, 'a+', 0o600);
    this.append({ pid: process.pid });
    this.catchUp();
    this.step = [...this.live].findLast(([, { pid }]) => pid === process.pid)?.[0] ?? 0;
  }

  /** Waits until `place` finds room beside the other steps. `onWait` is told each time that it does not. */
  async take(place: (taken: Share[]) => Share[] | undefined, onWait: () => void): Promise<Share[]> {
    for (; ; await sleep(POLL_MS)) {
      this.catchUp();
      for (const [step, { pid }] of this.live) if (!isAlive(pid)) this.live.delete(step);
      const earlier = [...this.live].flatMap(([step, { takes }]) => (step < this.step ? [takes] : []));
      const takes = earlier.includes(undefined)
        ? undefined
        : place(earlier.flatMap((shares) => shares ?? []));
      if (takes) return (this.append({ step: this.step, takes }), takes);
      onWait();
    }
  }

  /** For a step that overlaps the others. */
  takeNothing(): void {
    this.append({ step: this.step, takes: [] });
  }

  close(): void {
    this.append({ done: this.step });
    closeSync(this.descriptor);
  }

  private append(entry: Entry): void {
    appendFileSync(this.descriptor, `${JSON.stringify(entry)}\n`);
  }

  private catchUp(): void {
    const fresh = Buffer.alloc(fstatSync(this.descriptor).size - this.readBytes);
    readSync(this.descriptor, fresh, { position: this.readBytes });
    const whole = fresh.subarray(0, fresh.lastIndexOf('\n') + 1);
    this.readBytes += whole.length;
    for (const entry of whole
      .toString()
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line) as Entry)) {
      if ('pid' in entry) this.live.set(this.arrivals++, entry);
      else if ('done' in entry) this.live.delete(entry.done);
      else Object.assign(this.live.get(entry.step) ?? {}, { takes: entry.takes });
    }
  }
}
