import { formatCause, type OutputStream } from '#contracts';
import { divertNotes, note } from './print.js';

export const EXIT = {
  /** The command was refused, or what it waited for did not succeed. */
  failure: 1,
  /** The command line, or a file that it names, is wrong. */
  usage: 2,
} as const;

/** How gcs refuses a request that its release lacks. A mistake in a user's file begins with the file's name. */
const UNKNOWN_TO_GCS = /^(unknown field "|no (command|query) is named "|Cannot POST \/v1\/)/;

/** Prints an error for people and sets the exit code. Only a fault in Berth itself shows its stack. */
export function report(thrown: unknown): void {
  const error: NodeJS.ErrnoException = thrown instanceof Error ? thrown : new Error(String(thrown));
  if (error.code === 'EPIPE') return;
  const expected = error.name === 'BerthError' || error.syscall !== undefined;
  if (expected) note(error.path ? `${error.path}: ${formatCause(error)}` : error.message);
  else note(error.stack ?? error.message);
  if (error.code === 'unauthenticated' && /revoked/.test(error.message))
    note('an administrator can make a new one, for "berth login" or BERTH_TOKEN');
  if (error.code === 'untrusted')
    note(
      'for a private certificate authority, name its PEM file in BERTH_TLS_CA, or with "berth login --ca"',
    );
  if (UNKNOWN_TO_GCS.test(error.message))
    note(
      'the cluster may run an earlier release: upgrade its services, or a local cluster with "berth up --detach"',
    );
  process.exitCode = error.code === 'invalid' ? EXIT.usage : EXIT.failure;
}

type LastAct = (stream: OutputStream) => Promise<unknown>;

let lastAct: LastAct | undefined;
let isExiting = false;

/** What to do before exiting when our output can no longer be written. */
export function onFailedWrite(act: LastAct): void {
  lastAct = act;
}

/** `berth events | head` ends without a word, and with the code of a program that SIGPIPE ended. */
export function exitAfterFailedWrite(stream: OutputStream, error: NodeJS.ErrnoException): void {
  if (isExiting) return;
  isExiting = true;
  const exit = (): never => process.exit(error.code === 'EPIPE' ? 141 : EXIT.failure);
  const acting = lastAct?.(stream);
  divertNotes(undefined);
  if (error.code !== 'EPIPE' && stream === 'stdout')
    note(`cannot write to standard output: ${formatCause(error)}`);
  if (acting) acting.then(exit, exit);
  else exit();
}

export function exitOnClosedPipe(): void {
  for (const stream of ['stdout', 'stderr'] as const)
    process[stream].on('error', (error: Error) => exitAfterFailedWrite(stream, error));
}
