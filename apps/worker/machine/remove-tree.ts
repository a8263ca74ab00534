import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const run = promisify(execFile);

/** Unlike fs.rm, rm(1) cannot be led astray by a link that is swapped in while it works. */
export async function removeTree(path: string): Promise<void> {
  try {
    await run('rm', ['-rf', path]);
  } catch (error) {
    // Build tools leave folders that even their owner may not write to. Root needs no permission.
    if (process.getuid?.() === 0) throw error;
    await run('chmod', ['-R', 'u+rwx', path]);
    await run('rm', ['-rf', path]);
  }
}
