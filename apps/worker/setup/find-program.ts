import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

/** In the first of these folders, or else of PATH, that has it. */
export function findProgram(program: string, ...folders: string[]): string | undefined {
  return [...folders, ...(process.env.PATH ?? '').split(delimiter)]
    .map((folder) => resolve(folder, program))
    .find((path) => existsSync(path));
}
