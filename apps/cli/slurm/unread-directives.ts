import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';

const HEAD_BYTES = 16 * 1024;
const SHELLS = /^((ba|da|k|z|t?c)?sh|env|source|\.)$/;

function hasDirectives(path: string): boolean {
  try {
    // Reading a pipe or a device would take what was meant for the job.
    if (!statSync(path).isFile()) return false;
    const [descriptor, head] = [openSync(path, 'r'), Buffer.alloc(HEAD_BYTES)];
    readSync(descriptor, head);
    closeSync(descriptor);
    return /^#SBATCH\s/m.test(head.toString('latin1'));
  } catch {
    return false;
  }
}

/** What to tell someone who gives a batch script to a command other than sbatch, alone or after a shell or Python. */
export function remarkOnDirectives(words: readonly string[], folder: string): string | undefined {
  const script = words
    .filter((word) => !word.startsWith('-'))
    .find((word) => !SHELLS.test(basename(word)) && !/^python[\d.]*$/.test(basename(word)));
  if (!script || !hasDirectives(resolve(folder, script))) return undefined;
  return `the #SBATCH lines of ${script} have no effect here; "sbatch ${script}" reads them, and "berth slurm install DIR" provides sbatch`;
}
