import type { Cursor, Input, LedgerEvent, OperationName, Result } from '#contracts';

export interface Answer<N extends OperationName> {
  result: Result<N>;
  /** How far the ledger was committed when gcs answered. */
  position: number;
}

/** How the other services call gcs. */
export interface GcsLink {
  /** One try. Throws a BerthError, which is `unavailable` when no answer came in time. */
  call<N extends OperationName>(
    name: N,
    input: Input<N>,
    options?: { key?: string; timeoutMs?: number },
  ): Promise<Answer<N>>;
}

/** What a follower feeds: every event once, in order, on top of the last snapshot. */
export interface LedgerListener {
  /** Drop all state and start from these chunks (none for an empty ledger). Comes first, and after a restore. Throws, and changes nothing, if they are of another version. */
  reset(chunks: string[]): void;
  apply(events: LedgerEvent[]): void;
}

/** What service logic may ask of its follower. */
export interface LedgerProgress {
  readonly cursor: Cursor;
  /** When gcs last answered the watch on the head (`Clock.elapsedMs` of the asking), its epoch and its head. */
  readonly contact: { atMs: number; epoch: number; position: number } | undefined;
  /** The listener has been given all that was committed before this moment (`Clock.elapsedMs`). */
  readonly currentAtMs?: number;
  /** It met an event that this release cannot read, and has stopped for good. */
  readonly halted?: boolean;
  /** Resolves once the listener has been given this position, or has been reset; never once halted. Reads from gcs if the stream is slow. */
  reach(position: number): Promise<void>;
}
