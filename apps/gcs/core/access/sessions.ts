import { createHmac } from 'node:crypto';
import {
  BerthError,
  familyOf,
  type Checked,
  type CommandName,
  type Input,
  type OperationName,
  type Result,
} from '#contracts';
import { sha256Hex, type Clock } from '#runtime';

export type SessionKind = Checked<'session.create'>['kind'];

const LIFETIME_MS = { link: 3_600_000, browser: 7 * 24 * 3_600_000 };
const SPELLING = /^((link|browser)\.([\w-]+)\.(\d+))\.([\w-]+)$/;
/**
 * Each with the fields that it may have, so that a field which is added later is refused. None of them chooses what
 * runs, where or as whom, or makes a token that would outlast the session. A retry is also kept to the caller's own jobs.
 */
const BROWSER_COMMANDS: Partial<Record<OperationName, readonly string[] | 'any'>> = {
  'job.cancel': 'any',
  'job.hold': ['job'],
  'job.release': ['job'],
  'job.update': ['job', 'priority'],
  'job.retry': ['job', 'tasks', 'downstream'],
  'node.drain': 'any',
  'node.undrain': 'any',
} satisfies { [N in CommandName]?: (keyof Input<N>)[] | 'any' };

/** A link can only be traded for a browser's session, and that cannot renew itself. */
export function sessionAllows(kind: SessionKind, name: OperationName): boolean {
  if (kind === 'link') return name === 'session.create';
  if (name === 'session.create') return false;
  return familyOf(name) === 'queries' || name in BROWSER_COMMANDS;
}

/** For an operation that a session is allowed. `input` is as it was sent, without defaults. */
export function requireSessionFields(name: OperationName, input: object): void {
  const allowed = BROWSER_COMMANDS[name] ?? 'any';
  const other = allowed !== 'any' && Object.keys(input).find((field) => !allowed.includes(field));
  if (other)
    throw new BerthError('forbidden', `${other}: needs a token, and this is a dashboard's browser session`);
}

/**
 * Stand-ins for a token that expire, so that a link in a terminal or a browser's storage is worth little.
 * They are signed and not stored: any gcs honours them, and revoking the token ends them.
 */
export class Sessions {
  constructor(
    private readonly key: string,
    private readonly clock: Clock,
  ) {}

  issue(kind: SessionKind, callerId: string): Result<'session.create'> {
    const expiresAtMs = this.clock.now() + LIFETIME_MS[kind];
    const claims = `${kind}.${callerId}.${expiresAtMs}`;
    return { secret: `${claims}.${this.sign(claims)}`, expiresAtMs };
  }

  verify(secret: string): { kind: SessionKind; callerId: string } | undefined {
    const [, claims, kind, callerId = '', expiresAtMs, signature = ''] = SPELLING.exec(secret) ?? [];
    if (!claims || sha256Hex(signature) !== sha256Hex(this.sign(claims))) return undefined;
    return Number(expiresAtMs) > this.clock.now() ? { kind: kind as SessionKind, callerId } : undefined;
  }

  private sign(claims: string): string {
    return createHmac('sha256', this.key).update(claims).digest('base64url');
  }
}
