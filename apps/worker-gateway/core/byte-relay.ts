import {
  BerthError,
  byteOperationOf,
  parse,
  workerByteOperations,
  type AttemptFacts,
  type ByteAnswer,
  type CheckedByteInput,
  type Packet,
  type WorkerByteName,
} from '#contracts';
import { isCancelled, resultsOf, type Attempt } from '#domain/cluster';
import { sha256Hex } from '#runtime';
import type { Dispatcher } from './dispatcher.js';
import type { GatewayPorts } from './ports.js';

export function factsOf({ job, node, released, position, placed: { task, number } }: Attempt): AttemptFacts {
  const { attached, workdir, environment, parameters } = job.spec;
  // A reader that has stalled must hold up neither a cancel nor a drain that has a deadline.
  const isUrgent = isCancelled(job, task) || (released && node.drain?.deadlineAtMs !== undefined);
  return {
    ...{
      job: job.id,
      task,
      number,
      position,
      owner: job.owner,
      workdir,
      environment,
      parameters: parameters?.digest,
      results: resultsOf(job, task),
    },
    attached: attached && !isUrgent,
  };
}

function attemptsNamedBy(input: CheckedByteInput<WorkerByteName>): string[] {
  if ('chunks' in input) return input.chunks.map(({ attempt }) => attempt);
  return 'attempt' in input ? [input.attempt] : [];
}

/** Passes workers' bytes to gcs, and vouches from the ledger for what each may reach, so gcs decides nothing for them. */
export class ByteRelay {
  constructor(
    private readonly ports: Pick<GatewayPorts, 'bytes'>,
    private readonly dispatcher: Dispatcher,
  ) {}

  /** This gateway may lag behind the one that the worker has joined, so what it does not know is worth another try. */
  nodeOf(token: string): string {
    const node = this.dispatcher.cluster.tokens.byDigest.get(sha256Hex(token))?.grant.node;
    if (!node) throw new BerthError('unavailable', 'token: this gateway knows no worker by it');
    return node;
  }

  async call(node: string, typed: string, { json, body }: Packet): Promise<ByteAnswer<WorkerByteName>> {
    const { cluster, connections } = this.dispatcher;
    const name = byteOperationOf(workerByteOperations, typed);
    const input = parse(workerByteOperations[name].input, json);
    const attempts: Record<string, AttemptFacts> = {};
    for (const id of attemptsNamedBy(input)) {
      const attempt = cluster.attempts.get(id);
      if (attempt?.node.name === node) attempts[id] = factsOf(attempt);
      else if (!connections.has(node))
        throw new BerthError(
          'unavailable',
          `${node} has not joined this gateway, which knows no attempt ${id}`,
        );
    }
    return this.ports.bytes(name, { input, worker: { node, attempts } }, body);
  }
}
