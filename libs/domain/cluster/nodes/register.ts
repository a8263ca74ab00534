import type { Checked } from '#contracts';
import { reject, type Context, type Decision } from '../decision.js';
import {
  type Attempt,
  holdsRoom,
  isCleared,
  type Node,
  referenceTo,
  runningOn,
  workerOf,
} from '../entities.js';
import { takeHealth } from '../failures/quarantine.js';
import { groupsOn, moveOffExclusive, moveOffLostDevices } from '../groups/reschedule.js';
import { giveUp, outlivesNode } from '../jobs/leases.js';
import { drainSelf, nodeNamed, undrainNode } from './drain.js';
import { checkOffer, same, stillHolds } from './offer.js';
import { loseNode } from './reports.js';

type Hello = Checked<'node.register'>;

function tokenOf({ cluster }: Context, { digest, node }: Hello): string {
  const token =
    cluster.tokens.byDigest.get(digest) ?? reject('unauthenticated', 'token: is unknown or revoked');
  if (token.grant.node !== node)
    reject('forbidden', `token: ${token.grant.name} is not a worker's token for the node ${node}`);
  return token.id;
}

/** The lock shows the same process, or one that has followed it in its folder. Protocol 1 has only the journal. */
function isFrom(worker: string, { lock, journal }: Hello): boolean {
  return worker === lock || worker === journal;
}

/**
 * A hello that was delayed lacks what its worker has started since, and would pass for word that those attempts are
 * gone. Once a dead node has no attempts it can do no harm, and a machine whose count went back may join again.
 */
function isOvertaken(node: Node, hello: Hello): boolean {
  const precedes = (worker: string, generation: number): boolean =>
    isFrom(worker, hello) && hello.generation < generation;
  if (precedes(workerOf(node), node.registration.generation))
    return node.life === 'alive' || node.attempts.size > 0;
  // Another worker may have had the node in between.
  return [...node.attempts].some(({ lost }) => lost && precedes(lost.worker, lost.generation + 1));
}

function checkSuccession(node: Node, hello: Hello): void {
  const { name, life, registration } = node;
  const sharesJournal = registration.journal === hello.journal;
  if (life === 'dead') {
    if (registration.connection === hello.connection)
      reject('unavailable', `${name} was given up on this connection; connect again`);
  } else if (!isFrom(workerOf(node), hello)) {
    const folder = sharesJournal
      ? 'a copy of this folder, or with this one before a reboot,'
      : 'another folder';
    reject('name-taken', `name: a living worker with ${folder} is registered as ${name}`);
  }
  if (isOvertaken(node, hello)) reject('unavailable', `${name} has made a later connection`);
}

/** The node's attempts that this worker can speak for. Those that another worker lost wait for their leases, unless it has their results. */
function attemptsUnder(node: Node, hello: Hello): Attempt[] {
  const completed = new Set(hello.completed);
  return [...node.attempts].filter(
    ({ id, lost }) => !lost || isFrom(lost.worker, hello) || completed.has(id),
  );
}

/** An attempt that may have started, and that the worker no longer knows, will never be reported. */
function* reconcile(context: Context, attempts: Attempt[], hello: Hello, hasNewJournal: boolean): Decision {
  const causePosition = context.cluster.position;
  const held = new Set([...hello.active, ...hello.finished]);
  const mayHaveStarted = (attempt: Attempt): boolean =>
    attempt.startedAtMs !== undefined ||
    !!attempt.released ||
    (isCleared(attempt) && (hasNewJournal || !!attempt.job.spec.atMostOnce));
  const gone = new Set(attempts.filter((attempt) => mayHaveStarted(attempt) && !held.has(attempt.id)));
  for (const attempt of attempts) {
    if (!attempt.lost || gone.has(attempt)) continue;
    const completed = isFrom(attempt.lost.worker, hello) ? undefined : true;
    yield { type: 'attempt.found', data: { ...referenceTo(attempt), completed } };
  }
  yield* giveUp(context, gone, 'worker-returned', causePosition);
}

/** Gives the attempts that the worker must kill before it is registered. */
export function* registerNode(context: Context, hello: Hello): Decision<string[]> {
  const { cluster } = context;
  const { node: name, connection, gateway, journal, lock, generation, offer } = hello;
  const known = cluster.nodes.get(name);
  if (known?.life === 'retired') reject('node-retired', `${name} is retired; join under another name`);
  const token = tokenOf(context, hello);
  checkOffer(name, offer);
  if (known) checkSuccession(known, hello);
  if (known?.registration.connection === connection) return [];

  const attempts = known ? attemptsUnder(known, hello) : [];
  const shrunk = known && !stillHolds(known, offer);
  if (shrunk && attempts.filter(holdsRoom).length < runningOn(known))
    reject('unavailable', `${name} offers too little for the tasks that it lost; they must first end`);
  // What is released holds nothing, so it fits any offer.
  const staying = shrunk ? attempts.filter((attempt) => outlivesNode(attempt, 'worker-returned')) : attempts;
  const wanted = new Set(staying.map(({ id }) => id));
  const stale = hello.active.filter((id) => !wanted.has(id));
  if (stale.length > 0) return stale;
  if (shrunk && known.life === 'alive') yield* loseNode(context, known, 'closed', 'worker-returned');
  if (shrunk)
    yield* giveUp(
      context,
      attempts.filter(({ id }) => !wanted.has(id)),
      'worker-returned',
      cluster.position,
    );

  const hasNewJournal = known?.registration.journal !== journal;
  const news = same(known?.offer, offer) ? undefined : offer;
  yield {
    type: 'node.registered',
    data: { node: name, connection, gateway, journal, lock, generation, token, offer: news },
  };
  const node = nodeNamed(cluster, name);
  yield* reconcile(context, staying, hello, hasNewJournal);
  if (news) for (const group of groupsOn(node)) yield* moveOffLostDevices(context, group, node);
  if (news?.isolation === 'exclusive') yield* moveOffExclusive(context, node);
  yield* takeHealth(node, hello.problem);
  if (hello.shuttingDown) yield* drainSelf(context, node, 'shutdown');
  else if (node.drain?.reason === 'shutdown') yield* undrainNode(context, name, 'shutdown');
  return [];
}
