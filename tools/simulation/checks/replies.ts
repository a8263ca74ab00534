import type { LedgerEvent, OperationName } from '#contracts';
import type { Receipt } from '../cluster/client.js';
import type { Responder } from '../world/bus.js';
import type { World } from '../world/world.js';
import type { Witness } from './witness.js';

type Named = { job?: string; group?: string; node?: string; tasks?: unknown; atMs?: number };

/** For a command that was acknowledged: whether the ledger, up to the reply's position, bears it out. */
const BORNE_OUT: Partial<
  Record<OperationName, (events: LedgerEvent[], receipt: Receipt & Named) => boolean>
> = {
  'job.submit': (events, { key, job }) =>
    events.some(({ type, data, cause }) => type === 'job.submitted' && data.job === job && cause.key === key),
  'job.cancel': (events, { job, tasks }) =>
    // Tasks that have ended are left as they are, without an event.
    tasks !== undefined ||
    events.some(({ type, data }) => (type === 'job.cancelling' || type === 'job.ended') && data.job === job),
  'job.hold': (events, { job }) =>
    events.findLast(({ type, data }) => (type === 'job.held' || type === 'job.released') && data.job === job)
      ?.type === 'job.held',
  'job.retry': (events, { key }) =>
    events.some(({ type, cause }) => type === 'job.submitted' && cause.key === key),
  'job.requeue': (events, { job }) =>
    events.some(({ type, data }) => type === 'attempt.requeued' && data.job === job),
  'job.signal': (events, { key }) =>
    events.some(({ type, cause }) => type === 'attempt.signalled' && cause.key === key),
  'group.create': (events, { key }) =>
    events.some(({ type, cause }) => type === 'group.created' && cause.key === key),
  'group.remove': (events, { group }) =>
    events.some(({ type, data }) => type === 'group.removed' && data.group === group),
  'node.drain': (events, { node, atMs }) => {
    const wanted = atMs === undefined ? 'node.draining' : 'node.maintenance';
    return (
      events.findLast(
        ({ type, data }) =>
          (type === wanted ||
            (type === 'node.undrained' && (atMs === undefined || !data.keepsMaintenance))) &&
          data.node === node,
      )?.type === wanted
    );
  },
};

/** No reply is early or stale, and what a client was told is in the ledger. The auditor sees that it is there once. */
export class ReplyCheck {
  private readonly receipts: Receipt[] = [];
  /** Commands that were under way or answered when the database was restored. */
  private readonly restoresAtFirstTry = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
  ) {}

  /** Looks at each reply as it leaves gcs. */
  watch(handle: Responder['handle']): Responder['handle'] {
    const { world, witness, restoresAtFirstTry } = this;
    return async (name, request) => {
      const [{ restores }, before] = [witness, witness.events.length];
      if (request.key && !restoresAtFirstTry.has(request.key)) restoresAtFirstTry.set(request.key, restores);
      const reply = await handle(name, request);
      if (!reply.ok) {
        // The clock of gcs may leap past the time of a maintenance before its command arrives.
        const isLate = /^atMs: .* is in the past/.test(reply.error.message);
        if (['internal', 'invalid', 'key-reused'].includes(reply.error.code) && !isLate)
          world.fail(`${name} was refused: ${reply.error.message}`);
      } else if (reply.position > witness.furthest)
        world.fail(`a reply to ${name} shows position ${reply.position}, which is not committed`);
      // A repeated key gets the first reply, and what never looks at the state has no position.
      else if (reply.position < before && reply.position > 0 && !request.key && restores === witness.restores)
        world.fail(`a reply to ${name} is stale: it shows position ${reply.position}, not ${before}`);
      return reply;
    };
  }

  received(receipt: Receipt): void {
    this.receipts.push(receipt);
  }

  end(): void {
    const { events, restores } = this.witness;
    for (const receipt of this.receipts) {
      const { name, input, key, reply } = receipt;
      if (this.restoresAtFirstTry.get(key) !== restores) continue;
      const holds = reply.ok
        ? BORNE_OUT[name]?.(events.slice(0, reply.position), {
            ...receipt,
            ...(input as Named),
            ...(reply.result as Named),
          })
        : !events.some(({ cause }) => cause.key === key);
      if (holds === false)
        this.world.fail(`the ledger does not bear out the reply to ${name} ${key}: ${JSON.stringify(reply)}`);
    }
  }
}
