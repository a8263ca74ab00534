import { equal, ok } from 'node:assert';
import { createHash } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import {
  type Assignment,
  BerthError,
  blobsOf,
  BYTES_PATH,
  type CheckedByteInput,
  decodePacket,
  encodePacket,
  LIMITS,
  NO_BYTES,
  type OutputStream,
  workerByteOperations,
} from '#contracts';

type Served = Exclude<keyof typeof workerByteOperations, `tunnel.${string}`>;
type Answer = [result: object, body?: Uint8Array];
type Handlers = { [N in Served]: (input: CheckedByteInput<N>, body: Uint8Array) => Answer | Promise<Answer> };

export interface Input {
  data: Buffer;
  ended?: boolean;
  dropped?: boolean;
}

const digestOf = (data: Uint8Array): string => createHash('sha256').update(data).digest('hex');

/** The byte operations of a mock gateway. It throws where a worker breaks their rules. */
export class MockBytes {
  /** By digest. */
  readonly files = new Map<string, Buffer>();
  /** By attempt. */
  readonly inputs = new Map<string, Input>();
  readonly calls: { name: string; attempt?: string }[] = [];
  /** An attempt's appends are deferred once it has stored this many bytes. */
  readonly deferredPast = new Map<string, number>();
  resultsLimit = 2 ** 30;
  private readonly chunks = new Map<string, { stream: OutputStream; data: Uint8Array }[]>();
  private readonly staged = new Map<string, Uint8Array>();
  private readonly parts = new Map<string, Uint8Array[]>();

  constructor(private readonly desired: ReadonlyMap<string, Assignment>) {}

  /** Gives its digest. */
  addFile(data: Buffer): string {
    this.files.set(digestOf(data), data);
    return digestOf(data);
  }

  output(attempt: string, stream: OutputStream): Buffer {
    const chunks = this.chunks.get(attempt)?.filter((chunk) => chunk.stream === stream) ?? [];
    return Buffer.concat(chunks.map(({ data }) => data));
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const pieces = await request.toArray().catch(() => undefined);
    if (!pieces) return;
    equal(request.headers.authorization, 'Bearer worker-token');
    const name = request.url?.slice(BYTES_PATH.length + 1) as Served;
    const { json, body } = decodePacket(Buffer.concat(pieces));
    ok(body.length <= LIMITS.packetBodyBytes);
    const input = workerByteOperations[name].input.parse(json);
    this.calls.push({ name, attempt: 'attempt' in input ? input.attempt : undefined });
    try {
      if ('attempt' in input && !this.desired.has(input.attempt))
        throw new BerthError('unknown-attempt', `${input.attempt} is not live`);
      const [result, answer = NO_BYTES] = await this.handlers[name](input as never, body);
      response.end(encodePacket(result, answer));
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      response.writeHead(error.httpStatus).end(JSON.stringify({ ok: false, error }));
    }
  }

  private readonly handlers: Handlers = {
    'output.stage': ({ attempt, index }, body) => {
      for (const [place, data] of blobsOf(body).entries())
        this.staged.set(`${attempt} ${index + place}`, data);
      return [{}];
    },
    'output.append': ({ chunks }, body) => {
      const deferred = [...new Set(chunks.map(({ attempt }) => attempt))].filter((id) => this.defers(id));
      let offset = 0;
      for (const { attempt, index, stream, bytes, staged } of chunks) {
        const data = staged
          ? this.staged.get(`${attempt} ${index}`)
          : body.subarray(offset, (offset += bytes));
        if (deferred.includes(attempt)) continue;
        ok(data?.length === bytes, 'a chunk lacks its bytes');
        const stored = this.chunks.get(attempt) ?? [];
        this.chunks.set(attempt, stored);
        ok(index <= stored.length, 'a chunk was skipped');
        const kept = (stored[index] ??= { stream, data });
        ok(Buffer.compare(kept.data, data) === 0, 'a repeated chunk has other bytes');
      }
      return [{ deferred }];
    },
    'input.read': async ({ attempt, offset }) => {
      const input = this.inputs.get(attempt);
      if (input?.dropped) throw new BerthError('input-dropped', 'its start is no longer kept');
      const { data = NO_BYTES, ended = false } = input ?? {};
      const body = data.subarray(offset, offset + LIMITS.blobBytes);
      if (body.length === 0 && !ended) await delay(20);
      return [{ ended: ended && offset + body.length === data.length }, body];
    },
    'file.read': ({ attempt, kind, part }) => {
      const digest = this.desired.get(attempt)?.[kind] ?? '';
      const file = this.files.get(digest);
      if (!file) throw new BerthError('unknown-file', 'the cluster does not have it');
      const body = file.subarray(part * LIMITS.blobBytes, (part + 1) * LIMITS.blobBytes);
      return [{ digest, totalBytes: file.length }, body];
    },
    'results.limit': () => [{ maxBytes: this.resultsLimit }],
    'results.put': ({ attempt, part }, body) => {
      const parts = this.parts.get(attempt) ?? [];
      this.parts.set(attempt, parts);
      parts[part] = body;
      return [{}];
    },
    'results.commit': ({ attempt, digest, totalBytes }) => {
      const parts = this.parts.get(attempt)?.slice(0, Math.ceil(totalBytes / LIMITS.blobBytes));
      equal(this.addFile(Buffer.concat(parts ?? [])), digest);
      return [{}];
    },
  };

  /** Output that comes after the end is of no use to whoever waited for the end. */
  private defers(attempt: string): boolean {
    const storedBytes = this.chunks.get(attempt)?.reduce((sum, { data }) => sum + data.length, 0) ?? 0;
    return !this.desired.has(attempt) || storedBytes >= (this.deferredPast.get(attempt) ?? Infinity);
  }
}
