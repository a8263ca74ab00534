import { createHmac } from 'node:crypto';
import { familyOf, type Checked, type OperationName, type Result } from '#contracts';
import { sha256Hex, type Clock } from '#runtime';

export type SessionKind = Checked<'session.create'>['kind'];

const LIFETIME_MS = { link: 3_600_000, browser: 7 * 24 * 3_600_000 };
const SPELLING = /^((link|browser)\.([\w-]+)\.(\d+))\.([\w-]+)$/;
/** None of them runs code, or makes a token that would outlast the session. */
const BROWSER_COMMANDS: OperationName[] = ['job.cancel', 'node.drain', 'node.undrain'];

/** A link can only be traded for a browser's session, and that cannot renew itself. */
export function sessionAllows(kind: SessionKind, name: OperationName): boolean {
  if (kind === 'link') return name === 'session.create';
  if (name === 'session.create') return false;
  return familyOf(name) === 'queries' || BROWSER_COMMANDS.includes(name);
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
