import { z } from 'zod';
import { LIMITS } from './limits.js';

/** Text that survives Postgres, JSON and exec unchanged. */
export function text(maxLength: number): z.ZodString {
  return z
    .string()
    .max(maxLength, `must be at most ${maxLength} characters`)
    .refine((value) => !value.includes('\0'), 'must not contain a NUL character')
    .refine((value) => !/\p{Surrogate}/u.test(value), 'must be valid Unicode');
}

function spelled(pattern: RegExp, maxLength: number, rule: string): z.ZodString {
  return z.string().max(maxLength, `must be at most ${maxLength} characters`).regex(pattern, rule);
}

/** Of a node, group, node type, token or claim. */
export const name = spelled(
  /^[A-Za-z0-9][\w.-]*$/,
  253,
  'must start with a letter or digit, followed by letters, digits, ".", "_" or "-"',
);

/** One subject token as it stands, so that NATS permissions can name it. */
export const projectName = spelled(
  /^[A-Za-z0-9][\w-]*$/,
  63,
  'must start with a letter or digit, followed by letters, digits, "_" or "-"',
);

/** Of a job, attempt, connection or token, or a worker's journal. */
export const id = spelled(/^[A-Za-z0-9][\w-]*$/, 64, 'is not an id');

export const labelKey = spelled(
  /^[A-Za-z0-9][\w./-]*$/,
  253,
  'must start with a letter or digit, followed by letters, digits, ".", "/", "_" or "-"',
);
export const labelValue = spelled(/^[\w./:+@-]*$/, 253, 'may hold only letters, digits and . / : + @ _ -');
export const variableName = spelled(
  /^[A-Za-z_]\w*$/,
  253,
  'must be a letter or "_", followed by letters, digits or "_"',
);
export const sha256 = z.string().regex(/^[0-9a-f]{64}$/, 'must be a SHA-256 digest in lower-case hex');

export const count = z.int().nonnegative();
/** Milliseconds since 1970. */
export const instantMs = z.int().nonnegative();

export function dictionary<V extends z.ZodType>(
  key: z.ZodString,
  value: V,
  max: number = LIMITS.entries,
): z.ZodRecord<z.ZodString, V> {
  return z
    .record(key, value)
    .refine((entries) => Object.keys(entries).length <= max, `must have at most ${max} entries`);
}

export const labels = dictionary(labelKey, labelValue);
export type Labels = z.infer<typeof labels>;

/** Reads a user-keyed record without ever finding `constructor` on its prototype. */
export function own<V>(record: Readonly<Record<string, V>> | undefined, key: string): V | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Whether a URL's `hostname` means this machine, so that what is sent there crosses no network. */
export function isLoopbackHost(hostname: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}
