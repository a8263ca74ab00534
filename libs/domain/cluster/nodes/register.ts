import type { Checked } from '#contracts';
import { reject, type Context, type Decision } from '../decision.js';
import { isCleared, type Node } from '../entities.js';
import { endAttempt } from '../jobs/end.js';
import { drainSelf, nodeNamed } from './drain.js';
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

function checkSuccession({ name, life, registration }: Node, hello: Hello): void {
  if (life === 'dead') {
    if (registration.connection === hello.connection)
      reject('unavailable', `${name} was given up on this connection; connect again`);
  } else if (registration.journal !== hello.journal) {
    reject('name-taken', `name: a living worker with another folder is registered as ${name}`);
  } else if (hello.generation < registration.generation) {
    reject('unavailable', `${name} has made a later connection`);
  }
}

/** An attempt that may have started, and that the worker no longer knows, will never be reported. */
function* reconcile(context: Context, node: Node, hello: Hello, causePosition: number): Decision {
  const held = new Set([...hello.active, ...hello.finished]);
  for (const attempt of node.attempts) {
    const mayHaveStarted =
      attempt.startedAtMs !== undefined || (attempt.job.spec.atMostOnce && isCleared(attempt));
    if (mayHaveStarted && !held.has(attempt.id))
      yield* endAttempt(context, attempt, { reason: 'NODE_LOST' }, causePosition);
  }
}

/** Gives the attempts that the worker must kill before it is registered. */
export function* registerNode(context: Context, hello: Hello): Decision<string[]> {
  const { cluster } = context;
  const { node: name, connection, gateway, journal, generation, offer } = hello;
  const known = cluster.nodes.get(name);
  if (known?.life === 'retired') reject('node-retired', `${name} is retired; join under another name`);
  const token = tokenOf(context, hello);
  checkOffer(name, offer);
  if (known) checkSuccession(known, hello);
  if (known?.registration.connection === connection) return [];

  const shrunk = known?.life === 'alive' && !stillHolds(known, offer);
  const stale = hello.active.filter((id) => shrunk || cluster.attempts.get(id)?.node.name !== name);
  if (stale.length > 0) return stale;
  if (shrunk) yield* loseNode(context, known, 'closed');

  const news = same(known?.offer, offer) ? undefined : offer;
  yield {
    type: 'node.registered',
    data: { node: name, connection, gateway, journal, generation, token, offer: news },
  };
  const node = nodeNamed(cluster, name);
  yield* reconcile(context, node, hello, cluster.position);
  if (hello.shuttingDown) yield* drainSelf(context, node, 'shutdown');
  else if (node.drain?.reason === 'shutdown') yield { type: 'node.undrained', data: { node: name } };
  return [];
}
