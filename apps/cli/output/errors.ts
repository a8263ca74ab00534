import { note } from './print.js';

export const EXIT = {
  /** The command was refused, or what it waited for did not succeed. */
  failure: 1,
  /** The command line, or a file that it names, is wrong. */
  usage: 2,
} as const;

/** Prints an error for people and sets the exit code. Only a fault in Berth itself shows its stack. */
export function report(thrown: unknown): void {
  const error: NodeJS.ErrnoException = thrown instanceof Error ? thrown : new Error(String(thrown));
  if (error.code === 'EPIPE') return;
  const expected = error.name === 'BerthError' || error.syscall !== undefined;
  note(expected ? error.message : (error.stack ?? error.message));
  if (error.code === 'untrusted')
    note('for a private certificate authority, name its PEM file in BERTH_TLS_CA');
  process.exitCode = error.code === 'invalid' ? EXIT.usage : EXIT.failure;
}

let lastAct: (() => Promise<unknown>) | undefined;

/** What to do before exiting when the reader of the output goes away. */
export function onClosedPipe(act: () => Promise<unknown>): void {
  lastAct = act;
}

/** `berth events | head` ends without a word, and with the code of a program that SIGPIPE ended. */
export function exitOnClosedPipe(): void {
  let exiting = false;
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (exiting) return;
      exiting = true;
      report(error);
      const exit = (): never => process.exit(error.code === 'EPIPE' ? 141 : EXIT.failure);
      if (lastAct && error.code === 'EPIPE') lastAct().then(exit, exit);
      else exit();
    });
  }
}
