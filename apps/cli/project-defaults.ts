import { lstatSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Command } from 'commander';
import { BerthError } from '#contracts';
import type { JobFlags } from './jobs/job-flags.js';
import { note } from './output/print.js';

const FILE_NAME = 'berth.toml';

/** Nothing, also where a folder on the way is closed to the user or has been deleted. */
function orNothing<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** The nearest file that is the user's or root's. Anyone can put one in a folder such as /tmp. */
export function findDefaults(
  folder = orNothing(() => process.cwd()),
  uid = process.getuid?.(),
): string | undefined {
  if (folder === undefined) return undefined;
  const path = join(folder, FILE_NAME);
  const link = orNothing(() => lstatSync(path));
  if (link) {
    const isTrusted = (owner = 0): boolean => owner === 0 || owner === uid;
    if (isTrusted(link.uid) && isTrusted(orNothing(() => statSync(path))?.uid)) return path;
    note(`ignoring ${path}, which belongs to another user; choose with --defaults ${path} or --no-defaults`);
  }
  return dirname(folder) === folder ? undefined : findDefaults(dirname(folder), uid);
}

/** Adds the flags of the project's berth.toml to those that `command` has parsed. */
export async function withProjectDefaults(command: Command): Promise<void> {
  const { defaults = findDefaults(), unset } = command.opts<JobFlags>();
  if (defaults === '') throw new BerthError('invalid', '--defaults: must name a file');
  if (!defaults) {
    if (unset) throw new BerthError('invalid', `--unset: applies only where a ${FILE_NAME} is read`);
    return;
  }
  // Most runs have no such file, and should not wait for a parser to load.
  const { applyDefaults } = await import('./defaults/apply-defaults.js');
  await applyDefaults(command, resolve(defaults));
}
