import { LIMITS, type ByteInput } from '#contracts';
import { Backoff } from '#runtime';
import type { OutputChunk, WorkerPorts } from './ports.js';
import { retryOfRefused } from './refusals.js';

const KIB = 2 ** 10;
const MIB = 2 ** 20;

/** A larger chunk is staged. */
const INLINE_BYTES = 32 * KIB;
/** Output in memory, for the whole worker and for one attempt. The rest waits on disk. */
const WINDOW_BYTES = 4 * MIB;
const WINDOW_BYTES_PER_ATTEMPT = 3 * LIMITS.packetBodyBytes;
/** How far an attempt's reading may run ahead of its appends, counting what is staged. */
const AHEAD_BYTES = 8 * MIB;
const AHEAD_CHUNKS = 128;
const STAGES_IN_FLIGHT = 8;
const CHUNKS_PER_STAGE = LIMITS.packetBodyBytes / LIMITS.blobBytes;
/** Few, so that what is written meanwhile gathers into a batch. */
const APPENDS_IN_FLIGHT = 2;
const CHUNKS_GATHERED = 4 * CHUNKS_PER_STAGE;
const CHUNKS_PER_APPEND = 1000;
const DEFERRED_MS = 100;
const REFUSED = retryOfRefused('output');

interface Chunk {
  header: Omit<OutputChunk, 'data'> & { bytes: number };
  /** Let go of once it is staged. */
  data: Uint8Array | undefined;
  route: 'inline' | 'to-stage' | 'staging' | 'staged';
}

const bodyOf = (chunks: Chunk[]): Uint8Array => Buffer.concat(chunks.flatMap(({ data }) => data ?? []));

/** One attempt's output, from when it is read until it is appended. */
class Upload {
  chunks: Chunk[] = [];
  aheadBytes = 0;
  memoryBytes = 0;
  mayHaveMore = true;
  appending = false;
  /** What became of its last request, until an append is taken. */
  setback: 'deferred' | 'refused' | undefined;
  /** It waits out that setback. */
  paused = false;
  backoff: Backoff | undefined;
  staging: AbortController | undefined;

  constructor(readonly attempt: string) {}

  get hasRoom(): boolean {
    const { setback, memoryBytes, aheadBytes, chunks } = this;
    if (setback || memoryBytes >= WINDOW_BYTES_PER_ATTEMPT) return false;
    return aheadBytes < AHEAD_BYTES && chunks.length < AHEAD_CHUNKS;
  }

  /** As many as one request takes: neighbours, of which all but the last are full. */
  nextToStage(): Chunk[] {
    if (this.paused && this.setback === 'refused') return [];
    const run: Chunk[] = [];
    for (const chunk of this.chunks) {
      if (chunk.route === 'to-stage') run.push(chunk);
      const mayGoOn = chunk.route === 'to-stage' && chunk.header.bytes === LIMITS.blobBytes;
      if (run.length === CHUNKS_PER_STAGE || (run.length > 0 && !mayGoOn)) break;
    }
    return run;
  }

  appendable(): Chunk[] {
    if (this.appending || this.paused) return [];
    const end = this.chunks.findIndex(({ route }) => route === 'to-stage' || route === 'staging');
    const ready = end === -1 ? this.chunks : this.chunks.slice(0, end);
    // An append costs as much as a stage, so in a flood one names the chunks of several.
    if (end !== -1 && end < CHUNKS_GATHERED && !this.setback) return [];
    // One header is enough to learn whether the reader still lags.
    return ready.slice(0, this.setback === 'deferred' ? 1 : undefined);
  }
}

export interface UploadListener {
  stored(): void;
  /** All that the attempt has written so far is stored. */
  caughtUp(attempt: string): void;
}

/**
 * Sends every attempt's output, in order and in bounded memory.
 *
 * An attempt may have only one append in flight, so appends alone would carry one packet a round trip. Large chunks
 * are therefore staged, several at once, and the append that follows names them. Small chunks travel in the append
 * itself, with those of other attempts. Reading, staging and appending each take the attempts in turn.
 *
 * A chunk cannot be read twice, so a deferred attempt would keep its part of the window for as long as its reader
 * lags, and a few of them would stop all output. Instead its small chunks are staged too, which leaves only headers.
 */
export class OutputUploader {
  private readonly uploads = new Map<string, Upload>();
  // A set's iterator visits what is added again, which makes each of these a round robin.
  private readonly toRead = new Set<Upload>();
  private readonly toStage = new Set<Upload>();
  private readonly toAppend = new Set<Upload>();
  private readonly stopped = new AbortController();
  private memoryBytes = 0;
  private stages = 0;
  private appends = 0;

  constructor(
    private readonly ports: Pick<WorkerPorts, 'host' | 'machine' | 'bytes'>,
    private readonly listener: UploadListener,
  ) {}

  isPending(attempt: string): boolean {
    const upload = this.uploads.get(attempt);
    return upload !== undefined && (upload.mayHaveMore || upload.chunks.length > 0);
  }

  /** The attempt may have new output. */
  poll(attempt: string): void {
    if (this.stopped.signal.aborted) return;
    const upload = this.uploads.get(attempt) ?? new Upload(attempt);
    this.uploads.set(attempt, upload);
    upload.mayHaveMore = true;
    this.advance([upload]);
  }

  drop(attempt: string): void {
    const upload = this.uploads.get(attempt);
    if (!upload) return;
    this.uploads.delete(attempt);
    this.memoryBytes -= upload.memoryBytes;
    upload.staging?.abort();
    for (const queue of [this.toRead, this.toStage, this.toAppend]) queue.delete(upload);
    this.advance([]);
  }

  /** What is not stored stays on disk, for the next worker. */
  stop(): void {
    this.stopped.abort();
    for (const attempt of this.uploads.keys()) this.drop(attempt);
  }

  private isCurrent(upload: Upload): boolean {
    return this.uploads.get(upload.attempt) === upload;
  }

  private advance(changed: Upload[]): void {
    if (this.stopped.signal.aborted) return;
    const current = changed.filter((upload) => this.isCurrent(upload));
    for (const upload of current)
      for (const queue of [this.toRead, this.toStage, this.toAppend]) queue.add(upload);
    const caughtUp = this.readMore();
    this.stageMore();
    this.appendMore();
    // Last, since the listener may call back.
    for (const { attempt } of caughtUp) this.listener.caughtUp(attempt);
  }

  /** Gives those that have nothing left. */
  private readMore(): Upload[] {
    const caughtUp: Upload[] = [];
    for (const upload of this.toRead) {
      if (this.memoryBytes >= WINDOW_BYTES) break;
      this.toRead.delete(upload);
      if (upload.mayHaveMore && upload.hasRoom) this.read(upload);
      if (!upload.mayHaveMore && upload.chunks.length === 0) caughtUp.push(upload);
    }
    return caughtUp;
  }

  private read(upload: Upload): void {
    const chunk = this.ports.machine.readOutput(upload.attempt);
    upload.mayHaveMore = chunk !== undefined;
    if (!chunk) return;
    const { data, ...header } = chunk;
    const route = data.length > INLINE_BYTES ? 'to-stage' : 'inline';
    upload.chunks.push({ header: { ...header, bytes: data.length }, data, route });
    upload.aheadBytes += data.length;
    upload.memoryBytes += data.length;
    this.memoryBytes += data.length;
    this.toRead.add(upload);
    (route === 'inline' ? this.toAppend : this.toStage).add(upload);
  }

  private stageMore(): void {
    for (const upload of this.toStage) {
      if (this.stages >= STAGES_IN_FLIGHT) return;
      this.toStage.delete(upload);
      const chunks = upload.nextToStage();
      if (chunks.length === 0) continue;
      this.toStage.add(upload);
      void this.stage(upload, chunks);
    }
  }

  private async stage(upload: Upload, chunks: Chunk[]): Promise<void> {
    const { signal } = (upload.staging ??= new AbortController());
    const input = { attempt: upload.attempt, index: chunks[0]?.header.index ?? 0 };
    for (const chunk of chunks) chunk.route = 'staging';
    this.stages++;
    try {
      await this.ports.bytes('output.stage', input, { body: bodyOf(chunks), signal });
      for (const chunk of chunks) chunk.route = 'staged';
      if (this.isCurrent(upload)) for (const chunk of chunks) this.letGo(upload, chunk);
    } catch (error) {
      for (const chunk of chunks) chunk.route = 'to-stage';
      this.refused(upload, error);
    }
    this.stages--;
    this.advance([upload]);
  }

  private appendMore(): void {
    while (this.appends < APPENDS_IN_FLIGHT) {
      const batch = this.nextBatch();
      if (batch.size === 0) return;
      void this.append(batch);
    }
  }

  private nextBatch(): Map<Upload, Chunk[]> {
    const batch = new Map<Upload, Chunk[]>();
    let [roomBytes, roomChunks] = [LIMITS.packetBodyBytes, CHUNKS_PER_APPEND];
    const fits = ({ data }: Chunk): boolean => (roomBytes -= data?.length ?? 0) >= 0 && --roomChunks >= 0;
    for (const upload of this.toAppend) {
      const ready = upload.appendable();
      // It goes alone, in case it was the cause.
      const alone = upload.setback === 'refused' && ready.length > 0;
      if (alone && batch.size > 0) break;
      const taken = ready.filter(fits);
      if (taken.length === 0 && ready.length > 0) break;
      this.toAppend.delete(upload);
      if (taken.length > 0) batch.set(upload, taken);
      if (alone) break;
    }
    return batch;
  }

  private async append(batch: Map<Upload, Chunk[]>): Promise<void> {
    const uploads = [...batch.keys()];
    const chunks: ByteInput<'output.append'>['chunks'] = [...batch].flatMap(([{ attempt }, taken]) =>
      taken.map(({ header, data }) => ({ attempt, ...header, ...(!data && { staged: true }) })),
    );
    const body = bodyOf([...batch.values()].flat());
    for (const upload of uploads) upload.appending = true;
    this.appends++;
    try {
      const { signal } = this.stopped;
      const { result } = await this.ports.bytes('output.append', { chunks }, { body, signal });
      const deferred = new Set(result.deferred);
      for (const [upload, taken] of batch) if (!deferred.has(upload.attempt)) this.stored(upload, taken);
      this.defer(uploads.filter(({ attempt }) => deferred.has(attempt)));
    } catch (error) {
      for (const upload of uploads) this.refused(upload, error);
    }
    for (const upload of uploads) upload.appending = false;
    this.appends--;
    this.advance(uploads);
  }

  private stored(upload: Upload, chunks: Chunk[]): void {
    const last = chunks.at(-1);
    if (!last || !this.isCurrent(upload)) return;
    for (const chunk of upload.chunks.splice(0, chunks.length)) {
      upload.aheadBytes -= chunk.header.bytes;
      this.letGo(upload, chunk);
    }
    if (!upload.paused) upload.setback = undefined;
    upload.backoff?.succeeded();
    this.ports.machine.releaseOutput(upload.attempt, last.header.index);
    this.listener.stored();
  }

  private letGo(upload: Upload, chunk: Chunk): void {
    upload.memoryBytes -= chunk.data?.length ?? 0;
    this.memoryBytes -= chunk.data?.length ?? 0;
    chunk.data = undefined;
  }

  private defer(uploads: Upload[]): void {
    for (const { chunks } of uploads)
      for (const chunk of chunks) if (chunk.route === 'inline') chunk.route = 'to-stage';
    const unpaused = uploads.filter(({ paused }) => !paused);
    if (unpaused.length > 0) this.pause(unpaused, 'deferred', DEFERRED_MS);
  }

  /** No refusal is final: a gateway may be behind, and only the desired state says that an attempt is over. */
  private refused(upload: Upload, error: unknown): void {
    if (!this.isCurrent(upload)) return;
    upload.setback = 'refused';
    upload.backoff ??= new Backoff(this.ports.host, REFUSED);
    if (!upload.paused) this.pause([upload], 'refused', upload.backoff.failed(error));
  }

  private pause(uploads: Upload[], setback: Upload['setback'], durationMs: number): void {
    for (const upload of uploads) Object.assign(upload, { setback, paused: true });
    this.ports.host.clock.after(durationMs, () => {
      for (const upload of uploads) upload.paused = false;
      this.advance(uploads);
    });
  }
}
