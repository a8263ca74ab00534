// What the commands print. They share their pipes with a job's script, which must never find one non-blocking, so
// they write to the descriptors and not through Node's streams.
import { write, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { BerthError, formatCause } from '#contracts';
import { divertNotes, plain } from '../output/print.js';

const BUSY_PAUSE_MS = 10;
const BROKEN_PIPE = 141;
const writeSome = promisify(write);

let command = 'slurm';

/** The help or version was asked for, and is all that is to be printed. */
export class Answer extends Error {}

export function prepareStreams(name: string): void {
  command = name;
  // Node opens this stream by itself, whenever a socket closes.
  (process.stderr as { _handle?: { setBlocking?(is: boolean): void } })._handle?.setBlocking?.(true);
  divertNotes((text) => say(text.replace(/^berth: |\s+$/g, '')));
}

export async function writeAll(descriptor: number, bytes: Uint8Array): Promise<void> {
  for (let at = 0; at < bytes.length;) {
    try {
      at += (await writeSome(descriptor, bytes, at)).bytesWritten;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      await sleep(BUSY_PAUSE_MS);
    }
  }
}

export function printLines(lines: readonly string[]): Promise<void> {
  return writeAll(1, Buffer.from(lines.length > 0 ? `${lines.join('\n')}\n` : ''));
}

/** One line on standard error, after the command's name. */
export function say(text: string): void {
  try {
    writeSync(2, `${command}: ${plain(text)}\n`);
  } catch {
    // There is nowhere left to say so.
  }
}

export function refuse(message: string): never {
  throw new BerthError('invalid', message);
}

/** Gives the exit code. Only a fault in Berth itself shows its stack. */
export function reportFailure(thrown: unknown): number {
  const error = thrown as NodeJS.ErrnoException;
  if (error instanceof Answer) return (writeSync(1, `${error.message}\n`), 0);
  if (error.code === 'EPIPE') return BROKEN_PIPE;
  const isExpected = error instanceof BerthError || error.syscall !== undefined;
  const text = error.path ? `${error.path}: ${formatCause(error)}` : error.message;
  for (const line of (isExpected ? text : (error.stack ?? text)).split('\n')) say(`error: ${line}`);
  return 1;
}
