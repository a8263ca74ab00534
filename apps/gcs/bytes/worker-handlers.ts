import {
  BerthError,
  blobsOf,
  fileKeys,
  formatBytes,
  LIMITS,
  own,
  type AttemptFacts,
  type ByteRequest,
  type CheckedByteInput,
  type WorkerByteName,
} from '#contracts';
import { channelHandlers, type ByteContext, type ByteHandlers } from './context.js';
import type { NewChunk } from './output.js';

/** A gateway has checked the worker's token, and vouches for its attempts. */
export interface WorkerCall extends ByteContext {
  worker: NonNullable<ByteRequest['worker']>;
  body: Uint8Array;
}

function factsOf({ worker }: WorkerCall, attempt: string): AttemptFacts {
  const facts = own(worker.attempts, attempt);
  if (!facts) throw new BerthError('unknown-attempt', `${worker.node} has no live attempt ${attempt}`);
  return facts;
}

function keyOf(
  kind: CheckedByteInput<'file.read'>['kind'],
  { job, task, owner }: AttemptFacts,
  digest: string,
): string {
  if (kind === 'workdir') return fileKeys.workdir(digest);
  return kind === 'results' ? fileKeys.results(job, task, digest) : fileKeys.environment(owner, digest);
}

export const workerHandlers: ByteHandlers<WorkerByteName, WorkerCall> = {
  async 'output.stage'({ attempt, index }, call) {
    await call.output.stage(factsOf(call, attempt).job, attempt, index, blobsOf(call.body));
    return { result: {} };
  },

  async 'output.append'({ chunks }, { worker, body, output }) {
    const rows: NewChunk[] = [];
    const unknown = new Set<string>();
    let from = 0;
    for (const { staged, ...chunk } of chunks) {
      const data = staged ? undefined : body.subarray(from, (from += chunk.bytes));
      const facts = own(worker.attempts, chunk.attempt);
      if (facts)
        rows.push({
          ...chunk,
          job: facts.job,
          task: facts.task,
          number: facts.number,
          position: facts.position,
          attached: facts.attached,
          data,
        });
      else unknown.add(chunk.attempt);
    }
    if (from !== body.length)
      throw new BerthError('invalid', `chunks: they describe ${from} bytes, and the body has ${body.length}`);
    return { result: { deferred: [...unknown, ...(await output.append(rows))] } };
  },

  'input.read': async ({ attempt, offset, waitMs }, call) =>
    call.input.read(factsOf(call, attempt).job, offset, waitMs),

  async 'file.read'({ attempt, kind, part }, call) {
    const facts = factsOf(call, attempt);
    const digest = facts[kind];
    const file = digest === undefined ? undefined : await call.files.read(keyOf(kind, facts, digest), part);
    if (!digest || !file) throw new BerthError('unknown-file', 'the cluster does not have it');
    return { result: { digest, totalBytes: file.totalBytes }, body: file.data };
  },

  async 'parameters.read'({ attempt }, call) {
    const { parameters: digest, task } = factsOf(call, attempt);
    if (digest === undefined) throw new BerthError('unknown-file', 'its job has no parameters');
    const { columns } = await call.parameters.layout(digest);
    return { result: { columns }, body: await call.parameters.line(digest, task) };
  },

  'results.limit': async (_input, { resultsLimitBytes }) => ({ result: { maxBytes: resultsLimitBytes } }),

  async 'results.put'({ attempt, part }, call) {
    const { files, resultsLimitBytes, body } = call;
    if (body.length > LIMITS.blobBytes)
      throw new BerthError('invalid', `a part may hold at most ${formatBytes(LIMITS.blobBytes)}`);
    if (part * LIMITS.blobBytes + body.length > resultsLimitBytes)
      throw new BerthError(
        'too-large',
        `they are over the cluster's limit of ${formatBytes(resultsLimitBytes)}`,
      );
    await files.putResults(attempt, factsOf(call, attempt), part, body);
    return { result: {} };
  },

  async 'results.commit'({ attempt, digest, totalBytes }, call) {
    const facts = factsOf(call, attempt);
    const startedFrom = facts.results && keyOf('results', facts, facts.results);
    await call.files.commitResults(attempt, facts, {
      key: keyOf('results', facts, digest),
      totalBytes,
      startedFrom,
    });
    return { result: {} };
  },

  ...channelHandlers<WorkerCall>('worker', ({ node }, { worker }) => node === worker.node),
};
