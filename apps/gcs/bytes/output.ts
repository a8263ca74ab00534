/**
 * Output on its way in and out.
 *
 * A stream that passes the limit loses its middle: it keeps the first half of the limit, and the latest half. An
 * attached run must get every byte all the same, so its reader holds what it has yet to read. While that keeps a
 * stream above the limit, the attempt's chunks are deferred, which fills its spool and then blocks the task. A reader
 * that goes silent loses its hold, and if it comes back it sees the gap in the offsets.
 *
 * Chunks are also deferred for a reader that is fast and only a little behind. If it fell out of the cache it would
 * slow down, and so never catch up.
 */
import { BerthError, type OutputStream } from '#contracts';
import type { Clock } from '#runtime';
import type { Waiters } from '../core/ledger/waiters.js';
import { CACHE_BYTES } from '../storage/blob-store.js';
import type { OutputFilter, OutputRow, OutputStore, ReadChunk } from '../storage/output-store.js';

const HOLD_MS = 60_000;
const MOST_UNREAD_BYTES = CACHE_BYTES / 2;
/** A reader that asks for pages less often than this would not gain from the cache. */
const FAST_READER_MS = 50;
const MAX_GATHERED_ROWS = 20_000;

export interface OutputPage {
  chunks: ReadChunk[];
  next: number;
  done: boolean;
}

/** `attached` is of its job. */
export type NewChunk = OutputRow & { attached?: boolean };

interface Hold {
  after: number;
  heardAtMs: number;
  /** Roughly, since a request may be repeated. */
  unreadBytes: number;
}

interface StreamEnd {
  attempt: string;
  stream: OutputStream;
  job: string;
  attached?: boolean;
  offset: number;
}

export class Output {
  /** By job. */
  private readonly holds = new Map<string, Hold>();
  /** By job and then by attempt, the streams that could not be cut to the limit. */
  private readonly overLimit = new Map<string, Map<string, StreamEnd[]>>();
  private gathered: { rows: OutputRow[]; inserted: Promise<void> } | undefined;
  private lastInsert: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly clock: Clock,
    private readonly store: OutputStore,
    private readonly waiters: Waiters,
    private readonly limitBytes: number,
  ) {}

  stage(job: string, attempt: string, index: number, chunks: Uint8Array[]): Promise<void> {
    return this.store.stage(chunks.map((data, place) => ({ job, attempt, index: index + place, data })));
  }

  /** Gives the attempts that are deferred. */
  async append(chunks: NewChunk[]): Promise<string[]> {
    const deferred = new Set<string>();
    for (const { attempt, job, attached } of new Map(
      chunks.map((chunk) => [chunk.attempt, chunk]),
    ).values()) {
      const streams = this.overLimit
        .get(job)
        ?.get(attempt)
        ?.map((end) => ({ ...end, attached }));
      if (this.waitsForReader(job) || (streams && !(await this.cutToLimit(streams)))) deferred.add(attempt);
    }
    const taken = chunks.filter(({ attempt }) => !deferred.has(attempt));
    if (taken.length > 0) await this.insert(await this.store.stageLarge(taken));
    for (const { job, bytes } of taken) {
      const hold = this.holds.get(job);
      if (hold) hold.unreadBytes += bytes;
      this.waiters.wake(`job ${job}`);
    }
    for (const streams of this.streamsPastLimit(taken)) await this.cutToLimit(streams);
    return [...deferred];
  }

  hold(job: string, after: number): void {
    this.holds.set(job, { unreadBytes: 0, ...this.holds.get(job), after, heardAtMs: this.clock.elapsedMs() });
  }

  /** A job ends only after its output is stored, so its end is looked up before its output. */
  read(
    filter: OutputFilter & { waitMs?: number; hold?: boolean },
    isLive: () => Promise<boolean>,
  ): Promise<OutputPage> {
    const { job, after, before, waitMs } = filter;
    const look = async (): Promise<OutputPage> => {
      const live = await isLive();
      const chunks = await this.store.read(filter);
      if (filter.hold) this.countAsRead(job, chunks);
      // Asked after the read, so that what a pruning has left so far never passes for the whole.
      if (!live && (await this.store.isPruned(job)))
        throw new BerthError(
          'output-pruned',
          `the output of ${job} was pruned: the job ended longer ago than the cluster keeps output`,
        );
      return { chunks, next: chunks.at(-1)?.cursor ?? after, done: !live && chunks.length === 0 };
    };
    const isAwaited = ({ chunks, done }: OutputPage): boolean =>
      done || chunks.length > 0 || before !== undefined;
    return this.waiters.poll(`job ${job}`, waitMs, look, isAwaited);
  }

  jobEnded(job: string): void {
    this.holds.delete(job);
    this.overLimit.delete(job);
    this.waiters.wake(`job ${job}`);
  }

  private countAsRead(job: string, chunks: ReadChunk[]): void {
    const hold = this.holds.get(job);
    if (!hold) return;
    const leftBytes = chunks.reduce((left, { bytes }) => left - bytes, hold.unreadBytes);
    hold.unreadBytes = chunks.length > 0 ? Math.max(0, leftBytes) : 0;
  }

  private waitsForReader(job: string): boolean {
    const hold = this.holds.get(job);
    return (
      !!hold &&
      hold.unreadBytes > MOST_UNREAD_BYTES &&
      this.clock.elapsedMs() - hold.heardAtMs < FAST_READER_MS
    );
  }

  /** What arrives during one insert goes in the next, together. */
  private insert(rows: OutputRow[]): Promise<void> {
    if (!this.gathered) {
      const all: OutputRow[] = [];
      const inserted = this.lastInsert.then(() => {
        this.gathered = undefined;
        return this.store.insert(all);
      });
      this.gathered = { rows: all, inserted };
      this.lastInsert = inserted.catch(() => undefined);
    }
    if (this.gathered.rows.length >= MAX_GATHERED_ROWS)
      throw new BerthError('busy', 'too much output waits to be stored');
    this.gathered.rows.push(...rows);
    return this.gathered.inserted;
  }

  /** For each attempt, those of its streams. */
  private streamsPastLimit(chunks: NewChunk[]): StreamEnd[][] {
    const byAttempt = new Map<string, Map<OutputStream, StreamEnd>>();
    for (const { attempt, stream, job, attached, offset = 0, bytes } of chunks) {
      if (offset + bytes <= this.limitBytes) continue;
      const end = { attempt, stream, job, attached, offset: offset + bytes };
      byAttempt.set(attempt, (byAttempt.get(attempt) ?? new Map()).set(stream, end));
    }
    return Array.from(byAttempt.values(), (streams) => [...streams.values()]);
  }

  /** Of one attempt. Gives false if its reader holds too much. */
  private async cutToLimit(streams: StreamEnd[]): Promise<boolean> {
    const halfBytes = Math.floor(this.limitBytes / 2);
    const held: StreamEnd[] = [];
    for (const end of streams) {
      const cut = {
        ...end,
        headBytes: halfBytes,
        tailFrom: end.offset - halfBytes,
        heldAfter: this.heldAfter(end),
      };
      if (await this.store.cut(cut)) held.push(end);
    }
    const [{ job, attempt }] = streams as [StreamEnd];
    if (held.length === 0) this.overLimit.get(job)?.delete(attempt);
    else this.overLimit.set(job, (this.overLimit.get(job) ?? new Map()).set(attempt, held));
    return held.length === 0;
  }

  /** Holds are not stored, so a reader that has not been heard in this term is given the time to come. */
  private heldAfter({ job, attached }: StreamEnd): number {
    if (attached && !this.holds.has(job)) this.hold(job, 0);
    const hold = attached ? this.holds.get(job) : undefined;
    return hold && this.clock.elapsedMs() - hold.heardAtMs < HOLD_MS ? hold.after : Number.MAX_SAFE_INTEGER;
  }
}
