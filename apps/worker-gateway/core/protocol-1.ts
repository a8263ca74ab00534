// Workers of release 0.1.0 stay connected while a cluster is upgraded. They carry bytes on their socket, refuse the
// fields that they do not know, and keep no results.
import { BerthError, LIMITS, NO_BYTES } from '#contracts';
import type { Assignment, AttemptReport, ByteAnswer, GatewayMessage, JobSpec, LogChunk } from '#contracts';
import { resultsOf, type Attempt } from '#domain/cluster';
import { factsOf } from './byte-relay.js';
import type { GatewayPorts } from './ports.js';

const NEEDS = {
  image: 'an image',
  stdin: 'standard input',
  pty: 'a terminal',
  environment: 'an exported environment',
  parameters: "a sweep's values",
  output: 'output files',
  port: 'a port',
  warning: 'a warning signal',
  jobToken: 'a token',
} satisfies Partial<Record<keyof JobSpec, string>>;

const MAX_NOTICE_LENGTH = 100;
const omittedBytes = new WeakMap<Attempt, number>();

export type LogOf = LogChunk & { of: Attempt };

/** The end of an attempt that such a worker would run without something that it needs. */
export function refusalUnderProtocol1({ id, job, placed }: Attempt): AttemptReport | undefined {
  const lacking = Object.entries(NEEDS).find(([field]) => job.spec[field as keyof JobSpec])?.[1];
  const need = lacking ?? (resultsOf(job, placed.task) && 'its earlier results');
  const message = `its worker is too old to give it ${need}; upgrade Berth on ${placed.node}`;
  return need ? { kind: 'ended', attempt: id, reason: 'START_FAILED', message } : undefined;
}

export function forProtocol1(whole: Assignment): Assignment {
  const { account, toolchain, collect, leaseMs, signals, peerGpus, ...assignment } = whole;
  const devices = assignment.devices?.map((device) => ({ ...device, gpuUuid: undefined, shared: undefined }));
  const env = (toolchain ?? assignment.env) && { ...toolchain, ...assignment.env };
  return { ...assignment, devices, env };
}

/** Such a worker cuts output past 16 MiB, and tells how much only in a chunk of its own. */
export function noteOmission({ of, stream, data }: LogOf): void {
  if (stream !== 'stderr' || data.length > MAX_NOTICE_LENGTH) return;
  const [, bytes] = /^\[berth: (\d{1,15}) bytes of output omitted\]\n$/.exec(atob(data)) ?? [];
  if (bytes) omittedBytes.set(of, Number(bytes));
}

/** Adds to an end what the worker has thrown away. */
export function withLosses(report: AttemptReport, attempt: Attempt): AttemptReport {
  if (report.kind !== 'ended' || report.startedAtMs === undefined) return report;
  const { workdir, collect } = attempt.job.spec;
  const results =
    workdir && collect?.length !== 0 ? { lost: 'its worker is too old to keep results' } : undefined;
  return { ...report, results, lostOutputBytes: omittedBytes.get(attempt) };
}

/** Gives up on none of them: without offsets, no chunk is deferred. */
export function appendLogs({ bytes }: GatewayPorts, logs: LogOf[]): Promise<ByteAnswer<'output.append'>> {
  const bodies = logs.map(({ data }) => Buffer.from(data, 'base64'));
  const chunks = logs.map(({ attempt, index, stream }, place) => {
    return { attempt, index, stream, bytes: bodies[place]?.length };
  });
  const attempts = Object.fromEntries(logs.map(({ of }) => [of.id, factsOf(of)]));
  return bytes('output.append', { input: { chunks }, worker: { node: '', attempts } }, Buffer.concat(bodies));
}

/** Nothing if gcs cannot say just now. */
export async function fetchWorkdir(
  { bytes }: GatewayPorts,
  of: Attempt,
  digest: string,
  offset: number,
): Promise<GatewayMessage | undefined> {
  const fetched = { type: 'fetched', attempt: of.id, digest, offset } as const;
  const input = { attempt: of.id, kind: 'workdir', part: Math.floor(offset / LIMITS.blobBytes) };
  const worker = { node: of.node.name, attempts: { [of.id]: factsOf(of) } };
  try {
    const { result, body } = await bytes('file.read', { input, worker }, NO_BYTES);
    const data = Buffer.from(body.subarray(offset % LIMITS.blobBytes)).toString('base64');
    return { ...fetched, data, totalBytes: result.totalBytes };
  } catch (error) {
    return error instanceof BerthError && !error.retryable ? { ...fetched, data: '' } : undefined;
  }
}
