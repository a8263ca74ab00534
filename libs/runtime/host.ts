import { randomBytes } from 'node:crypto';
import type { Clock } from './clock.js';

/** The part of pino that service logic uses. */
export type Log = Record<'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** What every piece of service logic takes from the process that it runs in. */
export interface Host {
  clock: Clock;
  log: Log;
  /** Random lower-case letters and digits. */
  randomId(length: number): string;
}

const ALPHABET = '0123456789abcdefghjkmnpqrstvwxyz';

export function randomId(length: number): string {
  return Array.from(randomBytes(length), (byte) => ALPHABET[byte % ALPHABET.length]).join('');
}
