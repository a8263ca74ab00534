import { chmodSync, mkdirSync, openSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { BerthError } from '#contracts';
import { callThroughPerl } from './perl.js';

/** Where a worker keeps things. All but `work` is closed to tasks that run as another user. */
export interface WorkerFolder {
  lock: string;
  journal: string;
  spool: string;
  keepers: string;
  archives: string;
  work: string;
}

/** Makes the folder if need be, and takes it for this process alone. */
export function claimFolder(dir: string, perl: string): WorkerFolder {
  const state = resolve(dir, 'state');
  const folder = {
    lock: join(state, 'lock'),
    journal: join(state, 'journal.jsonl'),
    spool: join(state, 'spool'),
    keepers: join(state, 'keepers'),
    archives: join(state, 'archives'),
    work: resolve(dir, 'work'),
  };
  let lock: number;
  try {
    if (mkdirSync(dir, { recursive: true })) chmodSync(dir, 0o711);
    for (const path of [folder.spool, folder.keepers, folder.archives, folder.work])
      mkdirSync(path, { recursive: true, mode: 0o700 });
    chmodSync(state, 0o700);
    chmodSync(folder.work, 0o711);
    lock = openSync(folder.lock, 'a', 0o600);
  } catch (error) {
    throw new BerthError('invalid', `--dir: ${(error as Error).message}`);
  }
  const { status, signal } = callThroughPerl(perl, ['lock'], lock);
  if (signal === 'SIGALRM') throw new BerthError('folder-taken', `--dir: another worker is using ${dir}`);
  if (status !== 0) throw new BerthError('invalid', `--dir: cannot lock ${folder.lock}`);
  return folder;
}
