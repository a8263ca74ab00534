import { randomBytes } from 'node:crypto';
import { type BerthClient, isOwnReservation } from '#client';
import { BerthError, formatBytes, LIMITS } from '#contracts';

/** What Node makes of a byte that is not UTF-8. */
const UNDECODED = '\ufffd';

function refuse(cause: string): BerthError {
  return new BerthError('invalid', `the environment cannot be exported: ${cause}`);
}

/**
 * The variables as `env -0` prints them, without Berth's own, which hold the token. The ledger names these bytes by
 * their digest, so they open with a random entry: otherwise anyone could test a guess at a password.
 */
export function packEnvironment(env: NodeJS.ProcessEnv): Buffer {
  // Node lists a name that is not UTF-8 only this way, and has no value for it.
  const entries = Object.getOwnPropertyNames(env)
    .filter((name) => !name.startsWith('BERTH_') && !isOwnReservation(name, env))
    .map((name) => {
      const entry = `${name}=${env[name]}`;
      if (entry.includes(UNDECODED)) throw refuse(`${name} is not UTF-8 text; unset it`);
      if (env[name] === undefined) throw refuse(`the variable named ${name} cannot be read; unset it`);
      return { name, bytes: Buffer.from(`${entry}\0`) };
    });
  const salt = Buffer.from(`BERTH_SALT=${randomBytes(32).toString('hex')}\0`);
  const packed = Buffer.concat([salt, ...entries.map(({ bytes }) => bytes)]);
  if (packed.length <= LIMITS.packetBodyBytes) return packed;
  const largest = entries.reduce((a, b) => (b.bytes.length > a.bytes.length ? b : a));
  throw refuse(`it is over ${formatBytes(LIMITS.packetBodyBytes)}; its largest variable is ${largest.name}`);
}

/** Stores this process's environment beside the ledger, and gives the digest for a job's `environment`. */
export async function exportEnvironment(client: BerthClient): Promise<string> {
  const { result } = await client.bytes('environment.put', {}, { body: packEnvironment(process.env) });
  return result.digest;
}
