import type { Grant } from '#contracts';
import { createToken, revokeToken, tokenNamed } from '#domain/cluster';
import { requireAdministrator, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { byName, pageOf } from './paging.js';

/** The autoscaler makes and revokes workers' tokens, and no others. */
function checkIssuer(caller: Caller, { role }: Grant): void {
  if (role !== 'worker') requireAdministrator(caller, `a token of the role ${role}`);
}

export const tokenHandlers: Handlers<'whoami' | 'token.create' | 'token.revoke' | 'token.list'> = {
  whoami(_, call) {
    const { actor, role, projects } = call.caller;
    return call.read(() => ({ actor, role, projects }));
  },

  async 'token.create'(token, call) {
    checkIssuer(call.caller, token);
    return { id: await call.decide((context) => createToken(context, token)) };
  },

  async 'token.revoke'({ token: name }, call) {
    await call.decide(({ cluster }) => {
      const token = tokenNamed(cluster, name);
      checkIssuer(call.caller, token.grant);
      return revokeToken(token);
    });
    return {};
  },

  async 'token.list'({ after, limit }, call) {
    const found = await call.read(({ tokens }) => byName(tokens.byName, after, limit + 1));
    const { items, next } = pageOf(
      found.map(({ id, grant, createdAtMs }) => ({ ...grant, id, createdAtMs })),
      limit,
      ({ name }) => name,
    );
    return { tokens: items, next };
  },
};
