// The private file in which `berth login` keeps a cluster's address and token.
import { chmodSync, mkdirSync, readFileSync, rmSync, statSync, type Stats } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { z } from 'zod';
import { BerthError } from '#contracts';
import { note } from '../output/print.js';

const login = z.object({
  version: z.literal(1),
  /** Several are joined by commas. */
  url: z.string().min(1),
  token: z.string().min(1),
  /** In PEM. */
  ca: z.string().optional(),
  /** `berth up` has run since, so commands go to the local cluster. */
  setAside: z.boolean().optional(),
});
export type Login = Omit<z.infer<typeof login>, 'version'>;

const OTHERS_WRITE = 0o022;
const OTHERS_ANY = 0o077;

export function loginFile(): string {
  const { XDG_CONFIG_HOME: named = '' } = process.env;
  return join(isAbsolute(named) ? named : join(homedir(), '.config'), 'berth', 'login.json');
}

/** An account may have no home, or one that is closed to it. It has no login then. */
function statOf(file: string): Stats | undefined {
  try {
    return statSync(file);
  } catch {
    return undefined;
  }
}

function refuse(file: string, problem: string): never {
  throw new BerthError('unreadable', `${file} ${problem}; run "berth login URL" again, or "berth logout"`);
}

export function isLoginExposed(): boolean {
  return ((statOf(loginFile())?.mode ?? 0) & OTHERS_ANY) !== 0;
}

export function readLogin(): Login | undefined {
  const file = loginFile();
  const stats = statOf(file);
  if (!stats) return undefined;
  // Whoever can change the address can have the token and every job sent to them.
  if (stats.uid !== process.getuid?.()) refuse(file, 'belongs to another user');
  if (stats.mode & OTHERS_WRITE) refuse(file, 'can be changed by other users');
  if (stats.mode & OTHERS_ANY) {
    chmodSync(file, 0o600);
    note(`other users could read ${file}. It is private again, but consider having its token replaced`);
  }
  try {
    return login.parse(JSON.parse(readFileSync(file, 'utf8')));
  } catch {
    // A parser's message would quote the token.
    return refuse(file, 'holds no login that this release of Berth can read');
  }
}

/** For commands that must work whatever state the file is in. */
export function loginIfReadable(): Login | undefined {
  try {
    return readLogin();
  } catch {
    return undefined;
  }
}

export async function writeLogin(content: Login): Promise<void> {
  const { writePrivate } = await import('#local-cluster');
  const file = loginFile();
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  chmodSync(dirname(file), 0o700);
  writePrivate(file, `${JSON.stringify({ version: 1, ...content }, undefined, 2)}\n`);
}

/** Whether there was one. */
export function removeLogin(): boolean {
  if (!statOf(loginFile())) return false;
  rmSync(loginFile());
  return true;
}
