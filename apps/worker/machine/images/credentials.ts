import { z } from 'zod';
import { decodeAs } from '../read-text.js';

export const AUTH_SECRET = 'REGISTRY_AUTH';

const DOCKER_HUB = /^(?:index\.|registry-1\.)?docker\.io(?=\/|$)/;

const entry = z.object({
  auth: z.string().optional(),
  username: z.string().optional(),
  password: z.string().optional(),
  identitytoken: z.string().optional(),
});
const authFile = z.object({ auths: z.record(z.string(), entry) });

export interface Login {
  /** An authentication file for skopeo, with this login alone. It names no helper for skopeo to run. */
  file: string;
  /** What no message may hold. */
  secrets: string[];
}

/** Docker's keys may be URLs, whose path says nothing. Podman's may name a part of a registry. */
function scopeOf(key: string): string {
  const [, host] = /^https?:\/\/([^/]*)/i.exec(key) ?? [];
  return (host ?? key.replace(/\/+$/, '')).toLowerCase().replace(DOCKER_HUB, 'docker.io');
}

/** The login that Docker's config.json has for a repository such as `ghcr.io/lab/app`, if it has one. */
export function loginFor(text: string, repository: string, project: string): Login | undefined {
  const refuse = (cause: string): Error => new Error(`secret ${AUTH_SECRET} of project ${project} ${cause}`);
  // The parser's message would quote the secret.
  const json = decodeAs(z.unknown(), text);
  if (json === undefined) throw refuse('is not JSON in UTF-8, as the config.json of "docker login" is');
  const { data } = authFile.safeParse(json);
  if (!data) throw refuse('must have the form {"auths": {"REGISTRY": {"auth": "BASE64 OF USER:PASSWORD"}}}');

  const [host = ''] = repository.split('/');
  const [closest] = Object.entries(data.auths)
    .map(([key, fields]) => ({ scope: scopeOf(key), ...fields }))
    .filter(({ scope }) => `${scopeOf(repository)}/`.startsWith(`${scope}/`))
    .sort((one, other) => other.scope.length - one.scope.length);
  if (!closest) return undefined;

  const { username, password, identitytoken } = closest;
  const written = username && password ? `${username}:${password}` : '';
  // `echo user:password | base64` takes a line end along.
  const pair = closest.auth
    ? Buffer.from(closest.auth, 'base64')
        .toString()
        .replace(/\r?\n$/, '')
    : written;
  if (!pair && !identitytoken)
    throw refuse(`has no password for ${host}; write it with "skopeo login --authfile FILE ${host}"`);
  if (pair && !pair.includes(':'))
    throw refuse(`has an "auth" for ${host} that is not USER:PASSWORD in base64`);
  const auth = Buffer.from(pair || '<token>:').toString('base64');
  return {
    file: JSON.stringify({ auths: { [host]: { auth, identitytoken } } }),
    secrets: [auth, pair.slice(pair.indexOf(':') + 1), identitytoken ?? ''].filter(Boolean),
  };
}
