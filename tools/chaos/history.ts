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

/** What was seen from outside the cluster, to be compared with its ledger. */
export class History {
  readonly commands: Told[] = [];
  readonly outcomes = new Map<string, JobState>();
  readonly restores: Restore[] = [];
  /** The jobs that their users allowed to overlap. */
  readonly mayOverlap: string[] = [];
  readonly problems: string[] = [];
}
