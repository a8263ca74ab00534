import { createHash } from 'node:crypto';
import {
  BerthError,
  fileKeys,
  LIMITS,
  resultOf,
  type Checked,
  type ClientByteName,
  type Result,
} from '#contracts';
import { requireOwner } from '../core/access/caller.js';
import type { OutputFilter, ReadChunk } from '../storage/output-store.js';
import { unpackPart } from './object-parts.js';
import { channelHandlers, type ByteContext, type ByteHandlers } from './context.js';
import type { OutputPage } from './output.js';

/** Three full chunks, and room for small ones and for headers. */
const PAGE_BYTES = LIMITS.packetBodyBytes + 16 * 1024;

type LogChunk = Result<'job.logs'>['chunks'][number];

export interface ClientCall extends ByteContext {
  token: string;
  body: Uint8Array;
}

export function requireSubmitter({ role, session }: Result<'whoami'>, what: string): void {
  if (session || !['submitter', 'administrator'].includes(role))
    throw new BerthError('forbidden', `only a submitter's or an administrator's token may ${what}`);
}

async function storeBody(
  { files, body }: ClientCall,
  keyOf: (digest: string) => string,
): Promise<{ result: { digest: string } }> {
  const digest = createHash('sha256').update(body).digest('hex');
  await files.put(keyOf(digest), digest, [body]);
  return { result: { digest } };
}

async function hold({ access, token, output }: ClientCall, id: string, after: number): Promise<void> {
  const { caller, job } = await access.to(id, token);
  requireOwner(caller, job, 'a hold on the output');
  if (job.live && job.attached) output.hold(id, after);
}

function readOutput({ access, token, output }: ClientCall, filter: OutputFilter): Promise<OutputPage> {
  return output.read(filter, async () => {
    const { caller, job } = await access.to(filter.job, token);
    // It shows what was typed.
    if (job.pty) requireOwner({ ...caller, session: undefined }, job, 'the terminal');
    return job.live;
  });
}

/** A chunk in JSON is smaller, so each stored one has a run of indexes for its pieces. Those of release 0.1.0 fit. */
function* inJson({ attempt, index, task, number, stream, offset, data }: ReadChunk): Generator<LogChunk> {
  const { blobBytes, logChunkBytes } = LIMITS;
  const first = offset === undefined ? index : index * (blobBytes / logChunkBytes);
  for (let from = 0; from < data.length; from += logChunkBytes)
    yield {
      ...{ attempt, index: first + from / logChunkBytes, task, number, stream },
      offset: offset === undefined ? undefined : offset + from,
      data: Buffer.from(data.subarray(from, from + logChunkBytes)).toString('base64'),
    };
}

/** `output.read` for clients that speak only JSON. */
export async function readLogs(input: Checked<'job.logs'>, call: ClientCall): Promise<Result<'job.logs'>> {
  const page = await readOutput(call, { ...input, maxBytes: LIMITS.pageBytes + 1024 });
  return { ...page, chunks: page.chunks.flatMap((chunk) => [...inJson(chunk)]) };
}

export const clientHandlers: ByteHandlers<ClientByteName, ClientCall> = {
  async 'output.read'(input, call) {
    if (input.hold) await hold(call, input.job, input.after);
    const page = await readOutput(call, { ...input, maxBytes: PAGE_BYTES });
    const body = Buffer.concat(page.chunks.map(({ data }) => data));
    return { result: { ...page, chunks: page.chunks.map(({ data, ...header }) => header) }, body };
  },

  async 'output.hold'({ job, after }, call) {
    await hold(call, job, after);
    return { result: {} };
  },

  async 'input.write'(request, { access, token, input, body }) {
    const offset = await input.write(request, body, async () => {
      const { caller, job } = await access.to(request.job, token);
      requireOwner(caller, job, 'the standard input');
      if (!job.stdin) throw new BerthError('invalid', `job: ${job.id} was submitted without stdin`);
      await input.noteStart(request, body);
      if (!job.live) throw new BerthError('job-ended', `${job.id} has ended`);
    });
    return { result: { offset } };
  },

  async 'environment.put'(_input, call) {
    const caller = resultOf(await call.whoami(call.token));
    requireSubmitter(caller, 'store an environment');
    return storeBody(call, (digest) => fileKeys.environment(caller.actor, digest));
  },

  async 'objects.put'(_input, call) {
    const caller = resultOf(await call.whoami(call.token));
    requireSubmitter(caller, 'store objects to apply');
    await unpackPart(call.body);
    return storeBody(call, (digest) => fileKeys.objects(caller.actor, digest));
  },

  async 'parameters.list'({ job, indexes }, { access, token, parameters }) {
    const digest = (await access.to(job, token)).job.parameters;
    if (digest === undefined) return { result: { columns: [] } };
    const { columns } = await parameters.layout(digest);
    const lines: Uint8Array[] = [];
    let bytes = 0;
    for (const index of indexes) {
      const line = await parameters.line(digest, index);
      if ((bytes += line.length) > LIMITS.packetBodyBytes) break;
      // A copy, so that the part which it is cut from can be let go of.
      lines.push(Buffer.from(line));
    }
    return { result: { columns }, body: Buffer.concat(lines) };
  },

  async 'results.read'({ job, task, digest, part }, { access, token, files }) {
    await access.to(job, token);
    const file = await files.read(fileKeys.results(job, task, digest), part);
    if (!file)
      throw new BerthError(
        'results-pruned',
        `the cluster does not have these results of ${job}: they were pruned, or a later attempt has replaced them`,
      );
    return { result: { digest, totalBytes: file.totalBytes }, body: file.data };
  },

  ...channelHandlers<ClientCall>('client', async ({ job: id, actor }, { access, token }) => {
    const { caller, job } = await access.to(id, token);
    if (caller.role !== 'job') requireOwner(caller, job, 'a tunnel to a task');
    return caller.actor === actor;
  }),
};
