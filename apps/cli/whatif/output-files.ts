import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { formatCause } from '#contracts';
import { invalidAt } from './invalid-at.js';

export interface OutputFile {
  /** A reader finds the old content or all of the new. */
  write(pieces: Iterable<string>): void;
}

const [STDIN, STDOUT] = [0, 1];

const identityOf = ({ dev, ino }: fs.Stats): string => `${dev}:${ino}`;

function statOf(file: string | number): fs.Stats | undefined {
  try {
    return typeof file === 'number' ? fs.fstatSync(file) : fs.statSync(file);
  } catch {
    return undefined;
  }
}

function writeTo(descriptor: number, pieces: Iterable<string>): void {
  try {
    for (const piece of pieces) fs.writeFileSync(descriptor, piece);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Checks each file when it is named, so that a long replay is not lost to a slip in a path. */
export class OutputFiles {
  /** By identity, or by path for a file that is yet to be made: what it is in use as. */
  private readonly taken = new Map<string, string>();

  constructor(inputs: readonly string[]) {
    const take = (stats: fs.Stats | undefined, use: string): unknown =>
      stats?.isFile() && this.taken.set(identityOf(stats), use);
    take(statOf(STDOUT), 'standard output');
    for (const path of inputs) take(statOf(path === '-' ? STDIN : path), 'an input');
  }

  claim(flag: string, path: string | undefined): OutputFile | undefined {
    if (path === undefined) return undefined;
    if (path === '-' || path === '') throw invalidAt(flag, 'needs the name of a file');
    const attempt = <Result>(act: () => Result): Result => {
      try {
        return act();
      } catch (error) {
        throw (error as NodeJS.ErrnoException).syscall
          ? invalidAt(flag, `${path}: ${formatCause(error)}`)
          : error;
      }
    };
    const stats = statOf(path);
    if (stats?.isDirectory() || path.endsWith('/')) throw invalidAt(flag, `${path} is a folder; name a file`);
    if (stats) attempt(() => fs.accessSync(path, fs.constants.W_OK));
    // A pipe or a device has no content to keep, and must not be replaced.
    if (stats && !stats.isFile())
      return { write: (pieces) => attempt(() => writeTo(fs.openSync(path, 'w'), pieces)) };

    const target = attempt(() =>
      stats ? fs.realpathSync(path) : join(fs.realpathSync(dirname(path)), basename(path)),
    );
    const identity = stats ? identityOf(stats) : target;
    const use = this.taken.get(identity);
    if (use) throw invalidAt(flag, `${path} is also ${use}; name another file`);
    this.taken.set(identity, `the file of ${flag}`);
    const draft = join(dirname(target), `.berth-${randomBytes(6).toString('hex')}`);
    const withDraft = (pieces: Iterable<string>, finish: () => void): void =>
      attempt(() => {
        const descriptor = fs.openSync(draft, 'wx', stats?.mode);
        try {
          writeTo(descriptor, pieces);
          finish();
        } finally {
          fs.rmSync(draft, { force: true });
        }
      });
    withDraft([], () => fs.statSync(target, { throwIfNoEntry: false }));
    return { write: (pieces) => withDraft(pieces, () => fs.renameSync(draft, target)) };
  }
}
