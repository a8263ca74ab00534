import { BerthError, operations, type Access, type OperationName, type Request, type Role } from '#contracts';
import { isExposed, reject, type Attempt, type Cluster, type Token } from '#domain/cluster';
import { attemptOfToken, sha256Hex, type Clock } from '#runtime';
import type { GcsSettings } from '../ports.js';
import { sessionAllows, Sessions, type SessionKind } from './sessions.js';

export interface Caller {
  /** Scopes idempotency keys and rates. Unlike a token's name, it is never used again. */
  id: string;
  actor: string;
  role: Role | 'service' | 'job';
  /** Of the role `job`: the only one that it may name. */
  job?: string;
  /** Absent for those who see every project. */
  projects?: string[];
  /** The Unix account that its token is bound to. */
  account?: string;
  /** Present when a dashboard's session speaks for the token. */
  session?: SessionKind;
}

const ADMIN: Caller = { id: 'admin', actor: 'admin', role: 'administrator' };

function callerOf(token: Token | undefined): Caller | undefined {
  if (!token) return undefined;
  const { name: actor, role, projects, account } = token.grant;
  return { id: token.id, actor, role, projects, account };
}

/** Its account is the one that the attempt truly runs under, since whoever has that can read the token. */
function callerIn(attempt: Attempt | undefined): Caller | undefined {
  if (!attempt) return undefined;
  const { job, project, task } = attempt.placed;
  const account = isExposed(attempt) ? undefined : attempt.unixAccount;
  return { id: attempt.id, actor: `${job}/${task}`, role: 'job', job, projects: [project], account };
}

/** Turns a token into who it speaks for. Only digests are compared, so timing tells nothing of a secret. */
export class Authenticator {
  private readonly adminDigest: string;
  private readonly serviceDigest: string;
  private readonly serviceToken: string;
  private readonly sessions: Sessions;

  constructor({ adminToken, serviceToken }: GcsSettings, clock: Clock) {
    this.sessions = new Sessions(adminToken, clock);
    this.adminDigest = sha256Hex(adminToken);
    this.serviceDigest = sha256Hex(serviceToken);
    this.serviceToken = serviceToken;
  }

  /** A function, since a token may be revoked between a request's arrival and its turn. */
  identify({ token, service }: Request): (cluster: Cluster) => Caller | undefined {
    if (!token) throw new BerthError('unauthenticated', 'token: is required');
    const digest = sha256Hex(token);
    if (digest === this.adminDigest) return () => ADMIN;
    if (digest === this.serviceDigest)
      return () => ({ id: 'service', actor: service ?? 'service', role: 'service' });
    const attempt = attemptOfToken(this.serviceToken, token);
    if (attempt) return ({ attempts }) => callerIn(attempts.get(attempt));
    const session = this.sessions.verify(token);
    if (!session) return ({ tokens }) => callerOf(tokens.byDigest.get(digest));
    return ({ tokens }) => {
      const issuer = session.callerId === ADMIN.id ? ADMIN : callerOf(tokens.byId.get(session.callerId));
      return issuer && { ...issuer, session: session.kind };
    };
  }
}

const GRANTED: Record<Caller['role'], Access[]> = {
  administrator: ['administrator', 'submitter', 'reader'],
  submitter: ['submitter', 'reader'],
  reader: ['reader'],
  service: ['service', 'reader'],
  worker: [],
  job: [],
};

/** Each after the first two names one job, as `job`. */
const FOR_A_JOB: OperationName[] = [
  'whoami',
  'queue.list',
  'job.get',
  'job.attempts',
  'task.list',
  'job.cancel',
  'job.requeue',
  'job.signal',
  'tunnel.open',
];

const FOR_THE_AUTOSCALER: OperationName[] = [
  'node.drain',
  'node.undrain',
  'node.retire',
  'token.create',
  'token.revoke',
];

export function mayCall({ role, session }: Caller, name: OperationName): boolean {
  if (session && !sessionAllows(session, name)) return false;
  if (role === 'job') return FOR_A_JOB.includes(name);
  return (
    GRANTED[role].includes(operations[name].access) ||
    (role === 'service' && FOR_THE_AUTOSCALER.includes(name))
  );
}

export function authorize(caller: Caller | undefined, name: OperationName): void {
  if (!caller) reject('unauthenticated', 'token: is unknown or revoked');
  if (caller.session && !sessionAllows(caller.session, name))
    reject('forbidden', `${name} needs a token, and this is a dashboard's ${caller.session} session`);
  if (mayCall(caller, name)) return;
  if (caller.job)
    reject('forbidden', `${name} needs a person's token, and this is that of the job ${caller.job}`);
  lacksRole(caller, name, operations[name].access);
}

/** A job's token says nothing of any other job, not even whether it exists. */
export function requireOwnJob({ job: own }: Caller, { job = own }: { job?: string }): void {
  if (job !== own) reject('forbidden', `job: this is the token of ${own}, and is good for no other job`);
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

/**
 * For what reaches into a job's processes: its input, its terminal and its tunnels. The owner is a name, which can pass
 * to another token, so a job that has an account is open only to a token that is bound to the same.
 */
export function requireOwner(
  {
    actor,
    role,
    session,
    account: bound,
  }: Pick<Caller, 'actor' | 'account'> & { role: string; session?: string },
  { id, owner, unixAccount }: { id: string; owner: string; unixAccount: string | undefined },
  what: string,
): void {
  const mayRunCode = !session && (role === 'administrator' || (role === 'submitter' && actor === owner));
  if (!mayRunCode)
    reject(
      'forbidden',
      `${what} of ${id} is only for the token of its owner, ${owner}, or of an administrator`,
    );
  if (role !== 'administrator' && unixAccount !== undefined && bound !== unixAccount)
    reject('forbidden', `${what} of ${id} needs a token that is bound to its account, ${unixAccount}`);
}

export function requireAdministrator(caller: Caller, what: string): void {
  if (caller.role !== 'administrator') lacksRole(caller, what, 'administrator');
}

function lacksRole(caller: Caller, what: string, role: Access): never {
  return reject('forbidden', `${what} needs the role ${role}, and this token has the role ${caller.role}`);
}
