import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LIMITS } from '#contracts';

const SHOWN_IDS = 20;

/** What to type to run a command on these jobs. More ids than one would copy are left in a file. */
export function commandLineFor(command: string, ids: readonly string[]): string {
  if (ids.length > SHOWN_IDS) {
    try {
      const file = join(mkdtempSync(join(tmpdir(), 'berth-')), 'jobs');
      writeFileSync(file, `${ids.join('\n')}\n`);
      const quoted = `'${file.replaceAll("'", String.raw`'\''`)}'`;
      // A retry names no more than that.
      return `xargs -n ${LIMITS.retriedJobs} berth ${command} < ${quoted}`;
    } catch {
      // A long line is better than none.
    }
  }
  return `berth ${command} ${ids.join(' ')}`;
}
