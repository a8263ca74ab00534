import { randomBytes } from 'node:crypto';
import { type BerthClient, isOwnReservation } from '#client';
import { BerthError, formatBytes, LIMITS } from '#contracts';

/** What Node makes of a byte that is not UTF-8. */
const UNDECODED = '\ufffd';

/** Berth's hold the token. With Slurm's, libraries would take the job for the one that submitted it. */
const LEFT_BEHIND = /^(BERTH|SLURMD?)_/;

function refuse(cause: string): BerthError {
  return new BerthError('invalid', `the environment cannot be exported: ${cause}`);
}

/** Throws if one that is wanted would not arrive as it is. */
export function variablesIn(
  env: NodeJS.ProcessEnv,
  isWanted: (name: string) => boolean,
): Record<string, string> {
  // Node lists a name that is not UTF-8 only this way, and has no value for it.
  const names = Object.getOwnPropertyNames(env).filter(isWanted);
  return Object.fromEntries(
    names.map((name) => {
      const value = env[name];
      if (`${name}${value}`.includes(UNDECODED)) throw refuse(`${name} is not UTF-8 text; unset it`);
      if (value === undefined) throw refuse(`the variable named ${name} cannot be read; unset it`);
      return [name, value];
    }),
  );
}

/**
 * The variables as `env -0` prints them, and then those that are `added`. The ledger names these bytes by
 * their digest, so they open with a random entry: otherwise anyone could test a guess at a password.
 */
export function packEnvironment(env: NodeJS.ProcessEnv, added: Record<string, string> = {}): Buffer {
  const carried = variablesIn(env, (name) => !LEFT_BEHIND.test(name) && !isOwnReservation(name, env));
  const entries = Object.entries({ ...carried, ...added }).map(([name, value]) => ({
    name,
    bytes: Buffer.from(`${name}=${value}\0`),
  }));
  const salt = Buffer.from(`BERTH_SALT=${randomBytes(32).toString('hex')}\0`);
  const packed = Buffer.concat([salt, ...entries.map(({ bytes }) => bytes)]);
  if (packed.length <= LIMITS.packetBodyBytes) return packed;
  const largest = entries.reduce((a, b) => (b.bytes.length > a.bytes.length ? b : a));
  throw refuse(`it is over ${formatBytes(LIMITS.packetBodyBytes)}; its largest variable is ${largest.name}`);
}

/** Stores an environment beside the ledger, and gives the digest for a job's `environment`. */
export async function exportEnvironment(
  client: BerthClient,
  body = packEnvironment(process.env),
): Promise<string> {
  const { result } = await client.bytes('environment.put', {}, { body });
  return result.digest;
}
