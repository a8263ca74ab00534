import { randomBytes } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';

/** Paths of PEM files. */
export interface TlsFiles {
  cert: string;
  key: string;
  ca: string;
}

export function newSecret(): string {
  return randomBytes(24).toString('hex');
}

/** Only the owner can read the file, and a reader sees the old text or the new, never a part. */
export function writePrivate(file: string, text: string): void {
  const draft = `${file}.${randomBytes(6).toString('hex')}`;
  writeFileSync(draft, text, { mode: 0o600, flag: 'wx', flush: true });
  renameSync(draft, file);
}
