import { BerthError, operations, type Access, type OperationName, type Request, type Role } from '#contracts';
import { reject, type Cluster } from '#domain/cluster';
import { sha256Hex } from '#runtime';
import type { GcsSettings } from '../ports.js';

export interface Caller {
  /** Scopes idempotency keys and rates. Unlike a token's name, it is never used again. */
  id: string;
  actor: string;
  role: Role | 'service';
  /** Absent for those who see every project. */
  projects?: string[];
}

/** Turns a token into who it speaks for. Only digests are compared, so timing tells nothing of a secret. */
export class Authenticator {
  private readonly adminDigest: string;
  private readonly serviceDigest: string;

  constructor({ adminToken, serviceToken }: GcsSettings) {
    this.adminDigest = sha256Hex(adminToken);
    this.serviceDigest = sha256Hex(serviceToken);
  }

  /** A function, since a token may be revoked between a request's arrival and its turn. */
  identify({ token, service }: Request): (cluster: Cluster) => Caller | undefined {
    if (!token) throw new BerthError('unauthenticated', 'token: is required');
    const digest = sha256Hex(token);
    if (digest === this.adminDigest) return () => ({ id: 'admin', actor: 'admin', role: 'administrator' });
    if (digest === this.serviceDigest)
      return () => ({ id: 'service', actor: service ?? 'service', role: 'service' });
    return ({ tokens }) => {
      const found = tokens.byDigest.get(digest);
      return (
        found && {
          id: found.id,
          actor: found.grant.name,
          role: found.grant.role,
          projects: found.grant.projects,
        }
      );
    };
  }
}

const GRANTED: Record<Caller['role'], Access[]> = {
  administrator: ['administrator', 'submitter', 'reader'],
  submitter: ['submitter', 'reader'],
  reader: ['reader'],
  service: ['service', 'reader'],
  worker: [],
};

const FOR_THE_AUTOSCALER: OperationName[] = [
  'node.drain',
  'node.undrain',
  'node.retire',
  'token.create',
  'token.revoke',
];

export function mayCall({ role }: Caller, name: OperationName): boolean {
  return (
    GRANTED[role].includes(operations[name].access) ||
    (role === 'service' && FOR_THE_AUTOSCALER.includes(name))
  );
}

export function authorize(caller: Caller | undefined, name: OperationName): Caller {
  if (!caller) return reject('unauthenticated', 'token: is unknown or revoked');
  return mayCall(caller, name)
    ? caller
    : reject(
        'forbidden',
        `${name} needs the role ${operations[name].access}, and this token has the role ${caller.role}`,
      );
}

export function sees({ projects }: Caller, { project }: { project: string }): boolean {
  return !projects || projects.includes(project);
}

/** The project that was asked for, or else `default` or the caller's only one. */
export function projectFor(caller: Caller, asked: string | undefined): string {
  const [only, second] = caller.projects ?? [];
  const project = asked ?? (only && !second ? only : 'default');
  if (sees(caller, { project })) return project;
  const allowed = caller.projects?.join(', ');
  return asked
    ? reject('forbidden', `project: this token is for ${allowed}, not ${asked}`)
    : reject('invalid', `project: is required; this token is for ${allowed}`);
}

export function requireAdministrator(caller: Caller, what: string): void {
  if (caller.role !== 'administrator')
    reject('forbidden', `${what} needs the role administrator, and this token has the role ${caller.role}`);
}
