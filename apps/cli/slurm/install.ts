import { chmodSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BerthError, formatList } from '#contracts';
import { COMMANDS, SCRIPT_MARK, scriptOf } from './commands.js';

/** Only a small plain file can be ours. Writing through a link would replace what it points to. */
function isForeign(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return (
    !!stats && !(stats.isFile() && stats.size < 65_536 && readFileSync(path, 'utf8').includes(SCRIPT_MARK))
  );
}

/** Writes all the commands, or none if the folder has another program of such a name. Gives their names. */
export function installCommands(folder: string): string[] {
  const names = Object.keys(COMMANDS);
  mkdirSync(folder, { recursive: true });
  const foreign = names.filter((name) => isForeign(join(folder, name)));
  if (foreign.length > 0)
    throw new BerthError(
      'invalid',
      `${folder} has ${formatList(foreign)} from elsewhere; choose another folder, and put it first on PATH`,
    );
  const installed = {
    node: process.execPath,
    programs: fileURLToPath(new URL('../../../programs', import.meta.url)),
  };
  for (const name of names) {
    writeFileSync(join(folder, name), scriptOf(name, installed));
    chmodSync(join(folder, name), 0o755);
  }
  return names;
}
