import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import type { BerthClient } from '#client';
import { BerthError } from '#contracts';

/** A line that a task wrote of itself. */
export interface Trace {
  kind: 'start' | 'alive' | 'exit';
  attempt: string;
  job: string;
  task: number;
  number: number;
  node: string;
  exitCode?: number;
}

/** A line of this tool's: the ledger has been seen to end an attempt, or a restore is about to begin. */
export type Mark = { kind: 'ended'; attempt: string; position: number } | { kind: 'restore' };
export type Line = Trace | Mark;

export const isTrace = (line: Line): line is Trace => 'job' in line;

export const runOf = ({ job, task, number, node }: Omit<Trace, 'kind'>): string =>
  `attempt ${number} of ${job}[${task}] on ${node}`;

/** JSON lines that all append to, so that their order says what came after what, whatever any clock says. */
export class TraceFile {
  constructor(readonly path: string) {
    writeFileSync(path, '');
  }

  note(mark: Mark): void {
    appendFileSync(this.path, `${JSON.stringify(mark)}\n`);
  }

  /** Follows the ledger until the signal, and from its beginning again after a restore. */
  async noteEnds(client: BerthClient, signal: AbortSignal): Promise<void> {
    const noted = new Set<string>();
    while (!signal.aborted) {
      try {
        for await (const { type, data, position } of client.events({ follow: true, signal })) {
          if (type !== 'attempt.ended' || noted.has(`${data.attempt} ${position}`)) continue;
          noted.add(`${data.attempt} ${position}`);
          this.note({ kind: 'ended', attempt: data.attempt, position });
        }
      } catch (error) {
        if (!signal.aborted && !(error instanceof BerthError && error.code === 'diverged')) throw error;
      }
    }
  }

  read(): Line[] {
    const texts = readFileSync(this.path, 'utf8').split('\n').slice(0, -1);
    return texts.map((text) => JSON.parse(text) as Line);
  }
}
