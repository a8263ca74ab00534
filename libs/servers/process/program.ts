import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { BerthError } from '#contracts';
import { identify, type ProcessId } from './table.js';

export interface Account {
  uid: number;
  gid: number;
}

export interface Invocation {
  command: string;
  args: string[];
  /** On top of this process's environment, less Berth's own settings. */
  env?: Record<string, string | undefined>;
  account?: Account;
  /** Handed over as descriptor 3, for an account that may not pass through the folder's parents. */
  folder?: string;
}

/** A long-running process: how to start it, see that it is ready, and end it. */
export interface Program extends Invocation {
  name: string;
  stopSignal: NodeJS.Signals;
  /** Runs before each start. */
  prepare?(): Promise<void>;
  /** Rejects if the process says that it never will be. */
  isReady(): Promise<boolean>;
}

/** Each file of this name in a folder of PATH. */
export function onPath(program: string): string[] {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, program)).filter(existsSync);
}

type Stream = 'ignore' | 'pipe' | number;

function start(
  { command, args, env, account, folder }: Invocation,
  streams: [Stream, Stream, Stream],
  options?: SpawnOptions,
): ReturnType<typeof spawn> {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('BERTH_'));
  const handed = folder ? [openSync(folder, 'r')] : [];
  try {
    return spawn(command, args, {
      cwd: '/',
      env: { ...Object.fromEntries(inherited), ...env },
      stdio: [...streams, ...handed],
      ...account,
      ...options,
    });
  } finally {
    handed.forEach((descriptor) => closeSync(descriptor));
  }
}

/**
 * Starts a process that outlives this one and writes straight to its log, so that neither a terminal's
 * Ctrl-C nor the death of its parent reaches it. Nothing is returned when it has already ended.
 */
export async function launch(invocation: Invocation, logFile: string): Promise<ProcessId | undefined> {
  const log = openSync(logFile, 'a', 0o600);
  try {
    const child = start(invocation, ['ignore', log, log], { detached: true });
    child.unref();
    await once(child, 'spawn');
    return child.pid === undefined ? undefined : identify(child.pid);
  } finally {
    closeSync(log);
  }
}

/** Runs a short command to its end and returns what it printed. */
export async function execute(
  invocation: Invocation,
  { input, cwd = '/' }: { input?: string; cwd?: string } = {},
): Promise<string> {
  const child = start(invocation, ['pipe', 'pipe', 'pipe'], { cwd, timeout: 600_000 });
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream?.setEncoding('utf8').on('data', (text: string) => (output += text));
  // A command that ends without reading its input is judged by its exit code.
  child.stdin?.on('error', () => undefined).end(input);
  const [code] = (await once(child, 'close')) as [number | null];
  if (code === 0) return output;
  throw new BerthError('command-failed', `${invocation.command} failed:\n${output.trim().slice(-2000)}`);
}
