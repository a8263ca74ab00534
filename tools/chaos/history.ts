import { existsSync, readFileSync } from 'node:fs';
import type { CommandName, JobState, LedgerEntry } from '#contracts';

/** What a client was told of a command. */
export interface Told {
  name: CommandName;
  key: string;
  /** The job, node or group that it is about. */
  subject: string;
  /** Absent if it was refused. */
  position?: number;
  atMs: number;
}

export interface Restore {
  /** Whatever was acknowledged before this is in the backup. */
  backupAtMs: number;
  /** The whole ledger that the restore replaced. */
  replaced: LedgerEntry[];
}

/** A line that a task wrote of itself. Without an exit code it is the one from its start. */
export interface Trace {
  job: string;
  task: number;
  number: number;
  node: string;
  exitCode?: number;
}

/** What was seen from outside the cluster, to be compared with its ledger. */
export class History {
  readonly commands: Told[] = [];
  readonly outcomes = new Map<string, JobState>();
  readonly restores: Restore[] = [];
  readonly problems: string[] = [];

  constructor(readonly traceFile: string) {}

  /** A shell line for a task that writes down its start and its end. */
  task(seconds: number, exitCode = 0): string {
    const note = (end: string): string =>
      `echo $BERTH_JOB_ID $BERTH_TASK_INDEX $BERTH_ATTEMPT $BERTH_NODE ${end} >>'${this.traceFile}'`;
    return `${note('')}; echo working; sleep ${seconds}; ${note(String(exitCode))}; exit ${exitCode}`;
  }

  traces(): Trace[] {
    const lines = existsSync(this.traceFile)
      ? readFileSync(this.traceFile, 'utf8').trimEnd().split('\n')
      : [];
    return lines.map((line) => {
      const [job = '', task, number, node = '', end] = line.split(' ');
      return {
        job,
        task: Number(task),
        number: Number(number),
        node,
        exitCode: end ? Number(end) : undefined,
      };
    });
  }
}
