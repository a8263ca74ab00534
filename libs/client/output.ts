import { type ByteInput, type OutputStream, type StoredChunk } from '#contracts';
import { findTail } from './tail.js';
import { patient, WAIT_MS, type ByteServer, type FollowOptions } from './follow.js';

export interface LogOptions extends FollowOptions {
  task?: number;
  /** Which of a task's attempts, from 1. */
  attempt?: number;
  /** Start after the chunk that has this `cursor`. */
  after?: number;
  /** Leave out what was written later, by its node's clock. */
  untilMs?: number;
  /** Start with the last so many lines, counted over both streams and all tasks. */
  tail?: number;
  /** With `tail`: look no further back than about so many bytes, however long the lines are. */
  tailBytes?: number;
  /** For the owner of a job that is `attached`: nothing that is still to be yielded is cut, and tasks wait instead. */
  hold?: boolean;
}

export interface LogChunk extends Omit<StoredChunk, 'bytes'> {
  data: Uint8Array;
  /** How many bytes of its attempt's stream, just before it, the cluster does not have. */
  missingBytes?: number;
}

export interface LogPage {
  chunks: LogChunk[];
  /** The cursor that the next page follows. */
  next: number;
  /** The job has ended, and nothing is left. */
  done: boolean;
}

/** A hold lasts a minute. */
const RENEW_HOLD_MS = 15_000;

/** One answer of `output.read`, with each chunk's bytes beside it. */
export async function readPage(
  server: ByteServer,
  input: ByteInput<'output.read'>,
  options?: FollowOptions,
): Promise<LogPage> {
  const { result, body } = await server.bytes('output.read', input, patient(options ?? {}));
  let end = 0;
  const chunks = result.chunks.map(({ bytes, ...chunk }) => ({
    ...chunk,
    data: body.subarray(end, (end += bytes)),
  }));
  return { ...result, chunks };
}

/** Finds the jumps in each stream's offsets. It keeps bare numbers, since an array can have a million tasks. */
class GapFinder {
  private readonly attempts: Record<OutputStream, number[]> = { stdout: [], stderr: [] };
  private readonly ends: Record<OutputStream, number[]> = { stdout: [], stderr: [] };

  constructor(private readonly fromStart: boolean) {}

  mark(chunk: LogChunk): void {
    const { task, number, stream, data } = chunk;
    // Release 0.1.0 recorded no offsets, and a worker may be upgraded in the middle of an attempt.
    const start = this.fromStart ? 0 : chunk.offset;
    if (start === undefined) return;
    const expected = this.attempts[stream][task] === number ? (this.ends[stream][task] ?? start) : start;
    const { offset = expected } = chunk;
    if (offset > expected) chunk.missingBytes = offset - expected;
    this.attempts[stream][task] = number;
    this.ends[stream][task] = offset + data.length;
  }
}

/** Asks for each page while the one before is consumed. The first comes without a wait, even if it is empty. */
export async function* readOutput(
  server: ByteServer,
  job: string,
  { task, attempt, after = 0, untilMs, tail: lines, tailBytes, hold, ...options }: LogOptions,
): AsyncGenerator<LogPage> {
  const leaving = new AbortController();
  const leave = (): void => leaving.abort(options.signal?.reason);
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', leave);
  const call = { ...options, signal: leaving.signal };
  const read = (input: Omit<ByteInput<'output.read'>, 'job'>): Promise<LogPage> =>
    readPage(server, { job, task, number: attempt, untilMs, ...input }, call);

  // A hold that lapses shows as a gap, so a failure to renew it needs no report of its own.
  const renew = (): unknown =>
    server
      .bytes('output.hold', { job, after }, { ...call, retryForMs: RENEW_HOLD_MS })
      .catch(() => undefined);
  const renewal = hold ? setInterval(renew, RENEW_HOLD_MS) : undefined;
  try {
    const tail =
      lines === undefined ? undefined : await findTail((before) => read({ before }), lines, tailBytes);
    after = Math.max(after, tail?.after ?? 0);
    const gaps = new GapFinder(after === 0 && !tail);
    for (let coming: Promise<LogPage> | undefined = read({ after, hold }); coming;) {
      const page: LogPage = await coming;
      const isLast = page.done || (!options.follow && page.chunks.length === 0);
      after = page.next;
      coming = isLast ? undefined : read({ after, hold, waitMs: options.follow ? WAIT_MS : undefined });
      // Its failure is thrown when its turn comes.
      coming?.catch(() => undefined);
      const chunks = tail ? page.chunks.flatMap((chunk) => tail.partOf(chunk) ?? []) : page.chunks;
      for (const chunk of chunks) gaps.mark(chunk);
      yield { ...page, chunks };
    }
  } finally {
    clearInterval(renewal);
    options.signal?.removeEventListener('abort', leave);
    leaving.abort();
  }
}
