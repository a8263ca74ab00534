import type { NatsConnection } from 'nats';
import { BerthError, decodePacket, encodePacket, SUBJECTS, type AttemptFacts } from '#contracts';
import type { TestCluster } from '#testing';

interface StandInWorker {
  attempt: string;
  written: { index: number; stdout: number; stderr: number };
  /** Gives the result's fields beside the body. */
  call(name: string, input: object, ...body: Uint8Array[]): Promise<{ body: Buffer; deferred?: string[] }>;
  /** Gives false, and counts nothing as written, if the chunks are deferred. */
  write(pieces: Uint8Array[], stream?: 'stdout' | 'stderr'): Promise<boolean>;
}

/** Sends gcs the bytes of an attempt that no worker runs, and vouches for it as a gateway would. */
export function asWorker(
  cluster: TestCluster,
  nats: NatsConnection,
  given: Partial<AttemptFacts> & { job: string },
): StandInWorker {
  const facts = { task: 0, number: 1, owner: 'admin', ...given };
  const attempt = `${facts.job}-${facts.task}-${facts.number}`;
  const written = { index: 0, stdout: 0, stderr: 0 };
  /** In place of its placement, the ledger gets another event that names it. */
  const record = async (): Promise<number> => {
    const job = await cluster.client.submit({ name: attempt, command: ['true'] });
    return parseInt(job.slice(1));
  };
  let recorded: Promise<number> | undefined;

  const call: StandInWorker['call'] = async (name, input, ...body) => {
    const position = given.position ?? (await (recorded ??= record()));
    const worker = { node: 'n', attempts: { [attempt]: { ...facts, position } } };
    const request = encodePacket(
      { token: cluster.record.serviceToken, input: { attempt, ...input }, worker },
      ...body,
    );
    const answer = decodePacket(
      (await nats.request(`${SUBJECTS.bytes}.${name}`, request, { timeout: 60_000 })).data,
    );
    const { error, result } = answer.json as { error?: BerthError; result: Record<string, never> };
    if (error) throw new BerthError(error.code, error.message);
    return { ...result, body: Buffer.from(answer.body) };
  };

  const write: StandInWorker['write'] = async (pieces, stream = 'stdout') => {
    let { index, [stream]: offset } = written;
    const chunks = pieces.map(({ length: bytes }) => {
      return { attempt, index: index++, stream, bytes, offset: (offset += bytes) - bytes, atMs: 1 };
    });
    const { deferred = [] } = await call('output.append', { chunks }, ...pieces);
    if (deferred.length === 0) Object.assign(written, { index, [stream]: offset });
    return deferred.length === 0;
  };

  return { attempt, written, call, write };
}
