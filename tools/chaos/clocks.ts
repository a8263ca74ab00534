import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Program } from '#servers';

/** A wall clock of its own for each gcs and worker. The machine's clock, and monotonic time, are left alone. */
export class Clocks {
  constructor(private readonly folder: string) {
    mkdirSync(folder);
  }

  adjust(program: Program): Program {
    if (!/^(gcs|local)/.test(program.name)) return program;
    this.set(program.name, 0);
    const shifter = new URL('shifted-date.js', import.meta.url);
    shifter.searchParams.set('file', join(this.folder, program.name));
    return { ...program, args: ['--import', shifter.href, ...program.args] };
  }

  set(name: string, aheadMs: number): void {
    const file = join(this.folder, name);
    writeFileSync(`${file}.new`, String(aheadMs));
    renameSync(`${file}.new`, file);
  }
}
