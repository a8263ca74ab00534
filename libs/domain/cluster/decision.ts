import { BerthError, formatBytes, LIMITS, type Fact } from '#contracts';
import type { DeviceChooser } from '../fit/index.js';
import type { Cluster } from './cluster.js';

export interface Context {
  readonly cluster: Cluster;
  readonly nowMs: number;
  readonly actor: string;
  /** Random for each writer's term. Positions repeat after a restore; with this, ids do not. */
  readonly idTag: string;
  /** Tells whether claims could be served if nothing ran. It is handed in, so that no reader of the ledger loads CEL. */
  readonly unusedDevices: (cluster: Cluster) => DeviceChooser;
}

/**
 * Yields facts, and its driver evolves the cluster after each. So a later step sees what the earlier ones did,
 * and a node's death can end attempts, settle gangs and move groups through the same code that does so
 * otherwise. It may reject only before its first fact.
 */
export type Decision<Result = void> = Generator<Fact, Result, void>;

/** A deadline that lies further ahead than any is ever set shows that the clock has stepped back. It is then due too. */
export function isDue(nowMs: number, dueAtMs: number | undefined, longestWaitMs: number): boolean {
  return dueAtMs !== undefined && (nowMs >= dueAtMs || dueAtMs - nowMs > 2 * longestWaitMs);
}

export function unknownJob(id: string): never {
  return reject('unknown-job', `no job has the id ${id}`);
}

export function reject(code: string, message: string): never {
  throw new BerthError(code, message);
}

/** An id for what the very next fact creates. */
export function nextId({ cluster, idTag }: Context, prefix: string): string {
  return `${prefix}${cluster.position + 1}-${idTag}`;
}

/** Keeps every event small enough for one message. */
export function checkSize(what: string, value: object): void {
  const json = JSON.stringify(value);
  if (json.length * 3 <= LIMITS.specBytes) return;
  const bytes = new TextEncoder().encode(json).length;
  if (bytes > LIMITS.specBytes)
    reject(
      'too-large',
      `${what} takes ${formatBytes(bytes)}, over the limit of ${formatBytes(LIMITS.specBytes)}`,
    );
}
