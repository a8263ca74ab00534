import type { Cursor, LedgerEntry, SnapshotHeader } from '#contracts';

/** A writer's claim: it leads in this epoch, and the ledger ends at this cursor. */
export interface Head extends Cursor {
  epoch: number;
}

export interface StoredReply {
  key: string;
  /** Of the request, to tell a repeat from another use of the key. */
  digest: string;
  reply: string;
  atMs: number;
}

/** A row of the read model. `kind` and `position` identify it. */
export interface StoredRecord {
  kind: string;
  position: number;
  key: string;
  project: string;
  state: string;
  /** Of a job. */
  name?: string;
  owner?: string;
  group?: string;
  /** With `key` as their job, it is also found by these tasks, and they by the node. */
  about?: { tasks: number[]; node?: string };
  /** Lower-case text that a search looks in. */
  searchText: string;
  /** Without one, it is found with the text of the event at its position, which is then not stored twice. */
  body?: string;
}

/** What a search gives back. The text that it looks in can be long, and stays in the store. */
export type FoundRecord = Required<Pick<StoredRecord, 'position' | 'key' | 'state' | 'body'>>;

/** Many searches at once, each through an index. */
export interface RecordLookup {
  kind: string;
  by: 'key' | 'keyPrefix' | 'name';
  values: string[];
  projects?: string[];
  /** For each value. Of a name they are the newest, and of a prefix the last by key. */
  limit: number;
}

export interface RecordFilter {
  /** One kind, or any of several. */
  kind: string | string[];
  key?: string;
  /** Any of these. */
  keys?: string[];
  projects?: string[];
  /** A plain substring of `project` in lower case. */
  projectSearch?: string;
  states?: string[];
  name?: string;
  owner?: string;
  group?: string;
  /** A plain substring of `searchText`. */
  search?: string;
  /** Of jobs: those that ended then or later. */
  sinceMs?: number;
  /** Of jobs: those that ended then or earlier. */
  untilMs?: number;
  after?: number;
  before?: number;
  order: 'oldest' | 'newest';
  limit: number;
}

export interface TaskRecordFilter {
  kind: string;
  job: string;
  tasks: number[];
  before: number;
}

export type TaskRecord = Pick<FoundRecord, 'position' | 'body'> & { task: number };

export interface TasksOnNodeFilter {
  job: string;
  node: string;
  /** The lowest index. */
  from: number;
  limit: number;
}

export interface Batch {
  entries: LedgerEntry[];
  replies: StoredReply[];
  records: StoredRecord[];
}

/** Any call may throw. A write that throws may still have happened. */
export interface EventStore {
  /** Starts a new epoch, if the lease has run out or is already this holder's. */
  acquire(holder: string, leaseMs: number): Promise<Head | undefined>;
  /** False once another epoch has begun. */
  renew(epoch: number, leaseMs: number): Promise<boolean>;
  resign(epoch: number): Promise<void>;

  /** Stores all of the batch if the head is still `fence`, or else nothing. An empty batch only checks. */
  append(fence: Head, batch: Batch): Promise<boolean>;
  /** Entries after a position, up to either bound; at least one if there is one. It may throw `ledger-damaged`. */
  read(after: number, bounds: { maxBytes: number; maxEntries?: number }): Promise<LedgerEntry[]>;

  findReplies(keys: string[]): Promise<StoredReply[]>;
  pruneReplies(beforeMs: number): Promise<void>;
  findRecords(filter: RecordFilter): Promise<FoundRecord[]>;
  lookUpRecords(lookup: RecordLookup): Promise<{ value: string; body: string }[]>;
  /** The latest record about each of the tasks that has one. */
  findTaskRecords(filter: TaskRecordFilter): Promise<TaskRecord[]>;
  /** In order, and each task once for every record that has it on the node. */
  findTasksOn(filter: TasksOnNodeFilter): Promise<number[]>;

  /**
   * All chunks, or none and false if the store lacks that event, as after a restore. Older snapshots are pruned, but
   * for the one before and those that are kept.
   */
  saveSnapshot(at: Cursor, chunks: string[]): Promise<boolean>;
  /** The latest one, or the latest at or before a position. */
  findSnapshot(atMost?: number): Promise<SnapshotHeader | undefined>;
  snapshotChunk(position: number, index: number): Promise<string | undefined>;
}

/** Nothing, if the ledger does not reach the position. */
export async function entryAt(
  store: Pick<EventStore, 'read'>,
  position: number,
): Promise<LedgerEntry | undefined> {
  const [entry] = await store.read(position - 1, { maxBytes: 1, maxEntries: 1 });
  return entry;
}
