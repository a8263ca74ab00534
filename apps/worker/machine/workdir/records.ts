import { createReadStream, createWriteStream, readdirSync, readFileSync } from 'node:fs';
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import type { Results } from '#contracts';

export type ShippedEntry =
  | {
      kind: 'file';
      mode: number;
      sizeBytes: number;
      digest: string;
      /** While a file has this inode and change time, which no task can set, it need not be read. */
      stamp?: { ino: number; ctimeMs: number };
    }
  | { kind: 'folder'; mode: number }
  | { kind: 'link'; target: string };

/** What was shipped, by path. Results are what differs from it. */
export type Shipped = Map<string, ShippedEntry>;

/** What a later worker must know of a folder. Release 0.1.0 kept none, so every field may be absent. */
export interface WorkdirRecord {
  /** Its job and index. */
  task?: string;
  collect?: string[];
  /** The digest of the stored results that it started from. */
  startedFrom?: string;
  /** It started from stored or kept results, so it has to report what became of them. */
  resumed?: boolean;
  /** Present once it has been collected. */
  outcome?: { results?: Results };
  /** Its attempt is over, and it stays until then. */
  keptUntilMs?: number;
}

/** Two files for each attempt's folder, where no task can reach them. */
export class WorkdirRecords {
  constructor(private readonly folder: string) {}

  attempts(): string[] {
    return readdirSync(this.folder).map((name) => decodeURIComponent(name.replace(/\.\w+$/, '')));
  }

  read(attempt: string): WorkdirRecord {
    try {
      return JSON.parse(readFileSync(this.fileOf(attempt, 'json'), 'utf8')) as WorkdirRecord;
    } catch {
      return {};
    }
  }

  write(attempt: string, record: WorkdirRecord): void {
    writeFileSync(this.fileOf(attempt, 'next'), JSON.stringify(record));
    renameSync(this.fileOf(attempt, 'next'), this.fileOf(attempt, 'json'));
  }

  /** What the list lacks counts as new, so a list that is missing or cut short loses no result. */
  async readShipped(attempt: string): Promise<Shipped> {
    const shipped: Shipped = new Map();
    const input = createReadStream(this.fileOf(attempt, 'shipped'));
    try {
      for await (const line of createInterface({ input }))
        shipped.set(...(JSON.parse(line) as [string, ShippedEntry]));
    } catch {
      input.destroy();
    }
    return shipped;
  }

  writeShipped(attempt: string, shipped: Shipped): Promise<void> {
    function* lines(): Generator<string> {
      for (const entry of shipped) yield `${JSON.stringify(entry)}\n`;
    }
    return pipeline(lines(), createWriteStream(this.fileOf(attempt, 'shipped')));
  }

  copyShipped(from: string, to: string): Promise<void> {
    return copyFile(this.fileOf(from, 'shipped'), this.fileOf(to, 'shipped'));
  }

  remove(attempt: string): void {
    for (const ending of ['shipped', 'next', 'json']) rmSync(this.fileOf(attempt, ending), { force: true });
  }

  private fileOf(attempt: string, ending: string): string {
    return join(this.folder, `${encodeURIComponent(attempt)}.${ending}`);
  }
}
