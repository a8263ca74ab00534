import type { LedgerEntry } from '#contracts';
import type { EventStore } from '#runtime';
import type { HistoryStore, SampleStore } from '../../../apps/gcs/core/index.js';
import type { Process } from './process.js';
import { Tables } from './tables.js';
import type { World } from './world.js';

const TIMEOUT_MS = 1000;
const LATEST_WRITE_MS = 3000;
const FAILED = new Error('the database did not answer');

export interface DatabaseObserver {
  committed(entries: LedgerEntry[]): void;
  restored?(entries: LedgerEntry[]): void;
}

/** A database across a network. A call may fail before or after it acts, or act long after it has failed. */
export class Database {
  tables = new Tables();
  readonly observers: DatabaseObserver[] = [];

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {}

  /** Calls that are under way fail, as their connections do. */
  restore(backup: Tables): void {
    this.tables = backup.copy();
    for (const observer of this.observers) observer.restored?.(backup.entries);
  }

  storeFor(process: Process): EventStore {
    const { world } = this;
    const call = <T>(statement: (tables: Tables) => T): Promise<T> => this.call(process, statement);
    return {
      acquire: (holder, leaseMs) => call((tables) => tables.acquire(holder, leaseMs, world.nowMs)),
      renew: (epoch, leaseMs) => call((tables) => tables.renew(epoch, leaseMs, world.nowMs)),
      resign: (epoch) => call((tables) => tables.resign(epoch)),
      append: (fence, batch) =>
        call((tables) => {
          const stored = tables.append(fence, batch);
          if (stored && batch.entries.length > 0)
            for (const observer of this.observers) observer.committed(batch.entries);
          return stored;
        }),
      read: (after, bounds) => call((tables) => tables.read(after, bounds)),
      findReplies: (keys) => call((tables) => tables.findReplies(keys)),
      pruneReplies: (beforeMs) => call((tables) => tables.pruneReplies(beforeMs)),
      findRecords: (filter) => call((tables) => tables.findRecords(filter)),
      lookUpRecords: (lookup) => call((tables) => tables.lookUpRecords(lookup)),
      findTaskRecords: (filter) => call((tables) => tables.findTaskRecords(filter)),
      findTasksOn: (filter) => call((tables) => tables.findTasksOn(filter)),
      saveSnapshot: (at, chunks) => call((tables) => tables.saveSnapshot(at, chunks)),
      findSnapshot: (atMost) => call((tables) => tables.findSnapshot(atMost)),
      snapshotChunk: (position, index) => call((tables) => tables.snapshotChunk(position, index)),
    };
  }

  historyFor(process: Process): HistoryStore {
    const call = <T>(statement: (tables: Tables) => T): Promise<T> => this.call(process, statement);
    return {
      save: (epoch, section) => call((tables) => tables.saveSection(epoch, section)),
      read: (names) => call((tables) => names.map((name) => tables.readPart(name))),
      latest: (key) => call((tables) => tables.latestPart(key)),
      deleteSome: (epoch) => call((tables) => tables.deleteParts(epoch)),
      lastKept: (format) => call((tables) => tables.lastKept(format)),
      keep: (format, at, chunks) => call((tables) => tables.keepSnapshot(format, at, chunks)),
    };
  }

  /** No decision depends on samples, so their calls fail only in a partition, and draw nothing from the seed. */
  samplesFor(process: Process): SampleStore {
    const call = async <T>(statement: (tables: Tables) => T): Promise<T> => {
      await new Promise<void>((resolve) => process.after(1, resolve));
      if (this.cutOffMs(process) > 0) throw FAILED;
      return statement(this.tables);
    };
    return {
      save: (epoch, ...rest) =>
        call(({ head, samples }) => (epoch === head.epoch ? samples.save(...rest) : undefined)),
      read: (level, range) => call(({ samples }) => samples.read(level, range)),
      extents: (kind, stepsMs, nowMs) =>
        call(({ samples }) => stepsMs.map((stepMs) => samples.extent({ kind, stepMs }, nowMs))),
    };
  }

  call<T>(process: Process, statement: (tables: Tables) => T): Promise<T> {
    const { world, tables } = this;
    const { random } = world;
    return new Promise((resolve, reject) => {
      const fail = (afterMs: number): void => {
        process.after(afterMs, () => reject(FAILED));
      };
      const cutOffMs = this.cutOffMs(process);
      if (cutOffMs > 0) return fail(Math.min(cutOffMs, TIMEOUT_MS));
      const mishap = random.chance(world.weather.storeFails) && random.pick(['before', 'after', 'late']);
      if (mishap) fail(mishap === 'after' ? 10 : world.latencyMs());
      if (mishap === 'before') return;
      world.after(
        mishap ? random.between(0, mishap === 'late' ? LATEST_WRITE_MS : 9) : world.latencyMs(),
        () => {
          if (tables !== this.tables) return fail(0);
          const result = statement(tables);
          if (!mishap) process.after(random.between(0, 3), () => resolve(result));
        },
      );
    });
  }

  private cutOffMs(process: Process): number {
    return Math.max(this.world.cutOffMs(process.name, 'store'), this.world.cutOffMs(this.name, 'store'));
  }
}
