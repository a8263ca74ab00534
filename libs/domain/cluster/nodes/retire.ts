import { reject, type Context, type Decision } from '../decision.js';
import { nodeNamed } from './find.js';
import { isEmpty } from './node.js';

/** Its tokens go with it, so that it stays out after its name is forgotten. */
export function* retireNode({ cluster }: Context, name: string): Decision {
  const node = nodeNamed(cluster, name);
  if (node.life === 'retired') return;
  if (node.life === 'alive' && !node.drain) reject('node-busy', `${name} takes work; drain it first`);
  if (!isEmpty(node)) reject('node-busy', `${name} still holds work`);
  yield { type: 'node.retired', data: { node: name } };
  for (const { id, grant } of cluster.tokens.byId.values()) {
    if (grant.node === name) yield { type: 'token.revoked', data: { token: id } };
  }
}
