import { GENESIS, type Cursor, type LedgerEntry, type SnapshotHeader } from '#contracts';
import type {
  Batch,
  Head,
  RecordFilter,
  RecordLookup,
  StoredRecord,
  StoredReply,
  TaskRecord,
  TaskRecordFilter,
  TasksOnNodeFilter,
} from '#runtime';
import type { KeptSnapshot, PartName, StoredSection } from '../../../apps/gcs/core/index.js';
import { SampleTable } from './sample-table.js';

const LATEST_SNAPSHOTS = 2;

type RecordRow = StoredRecord & { body: string };

/** What the statements of the Postgres event store do, each in one instant. */
export class Tables {
  head: Head = { epoch: 0, ...GENESIS };
  entries: LedgerEntry[] = [];
  samples = new SampleTable();
  private lease = { holder: '', untilMs: 0 };
  private replies = new Map<string, StoredReply>();
  private records = new Map<string, RecordRow>();
  private snapshots: { at: Cursor; chunks: string[]; keptFormat?: string }[] = [];
  private parts: (PartName & { chunks: string[] })[] = [];

  copy(): Tables {
    return Object.assign(new Tables(), this, {
      entries: [...this.entries],
      samples: this.samples.copy(),
      replies: new Map(this.replies),
      records: new Map(this.records),
    });
  }

  acquire(holder: string, leaseMs: number, nowMs: number): Head | undefined {
    if (this.lease.holder !== holder && this.lease.untilMs > nowMs) return undefined;
    this.lease = { holder, untilMs: nowMs + leaseMs };
    this.head = { ...this.head, epoch: this.head.epoch + 1 };
    return this.head;
  }

  renew(epoch: number, leaseMs: number, nowMs: number): boolean {
    if (epoch !== this.head.epoch || this.lease.holder === '') return false;
    this.lease = { ...this.lease, untilMs: nowMs + leaseMs };
    return true;
  }

  resign(epoch: number): void {
    if (epoch === this.head.epoch) this.lease = { holder: '', untilMs: 0 };
  }

  append(fence: Head, { entries, replies, records }: Batch): boolean {
    if (!this.holds(fence)) return false;
    const { position, hash } = entries.at(-1) ?? this.head;
    this.head = { epoch: this.head.epoch, position, hash };
    this.entries.push(...entries);
    for (const reply of replies) this.replies.set(reply.key, reply);
    for (const record of records) {
      const body = record.body ?? this.entries[record.position - 1]?.text ?? '';
      this.records.set(`${record.kind} ${record.position}`, { ...record, body });
    }
    return true;
  }

  read(
    after: number,
    { maxBytes, maxEntries = Infinity }: { maxBytes: number; maxEntries?: number },
  ): LedgerEntry[] {
    let bytes = 0;
    return this.entries.slice(after, after + Math.max(1, maxEntries)).filter(({ text }, index) => {
      bytes += text.length;
      return bytes <= maxBytes || index === 0;
    });
  }

  findReplies(keys: string[]): StoredReply[] {
    return keys.flatMap((key) => this.replies.get(key) ?? []);
  }

  pruneReplies(beforeMs: number): void {
    for (const { key, atMs } of this.replies.values()) if (atMs < beforeMs) this.replies.delete(key);
  }

  findRecords(filter: RecordFilter): RecordRow[] {
    const { kind, key, projects, states, search = '', after = 0, before = Infinity, order, limit } = filter;
    const kinds = new Set([kind].flat());
    const endOf = ({ body }: RecordRow): number => (JSON.parse(body) as { endedAtMs: number }).endedAtMs;
    return [...this.records.values()]
      .filter((row) => kinds.has(row.kind) && row.key === (key ?? row.key) && row.searchText.includes(search))
      .filter((row) => (projects?.includes(row.project) ?? true) && (states?.includes(row.state) ?? true))
      .filter((row) => filter.keys?.includes(row.key) ?? true)
      .filter((row) =>
        (['name', 'owner', 'group'] as const).every((it) => row[it] === (filter[it] ?? row[it])),
      )
      .filter(({ project }) => project.toLowerCase().includes(filter.projectSearch ?? ''))
      .filter((row) => !filter.sinceMs || endOf(row) >= filter.sinceMs)
      .filter((row) => !filter.untilMs || endOf(row) <= filter.untilMs)
      .filter(({ position }) => position > after && position < before)
      .sort((a, b) => (order === 'oldest' ? a.position - b.position : b.position - a.position))
      .slice(0, limit);
  }

  lookUpRecords({ kind, by, values, projects, limit }: RecordLookup): { value: string; body: string }[] {
    const rows = this.findRecords({ kind, projects, order: 'newest', limit: Infinity });
    if (by === 'keyPrefix') rows.sort((a, b) => (a.key < b.key ? 1 : -1));
    return values.flatMap((value) =>
      rows
        .filter((row) => (by === 'keyPrefix' ? row.key.startsWith(value) : row[by] === value))
        .slice(0, limit)
        .map(({ body }) => ({ value, body })),
    );
  }

  findTaskRecords({ kind, job, tasks, before }: TaskRecordFilter): TaskRecord[] {
    const rows = this.findRecords({ kind, key: job, before, order: 'oldest', limit: Infinity });
    const latest = new Map(rows.flatMap((row) => row.about?.tasks.map((task) => [task, row] as const) ?? []));
    return tasks.flatMap((task) => {
      const row = latest.get(task);
      return row ? { task, position: row.position, body: row.body } : [];
    });
  }

  findTasksOn({ job, node, from, limit }: TasksOnNodeFilter): number[] {
    return [...this.records.values()]
      .flatMap(({ key, about }) => (key === job && about?.node === node ? about.tasks : []))
      .filter((task) => task >= from)
      .sort((a, b) => a - b)
      .slice(0, limit);
  }

  saveSnapshot(at: Cursor, chunks: string[], keptFormat?: string): boolean {
    if (this.entries[at.position - 1]?.hash !== at.hash) return false;
    this.snapshots = [
      { at, chunks, keptFormat },
      ...this.snapshots.filter((other) => other.at.position !== at.position),
    ]
      .sort((a, b) => b.at.position - a.at.position)
      .filter(
        (it, index) =>
          index < LATEST_SNAPSHOTS || (it.keptFormat && it.keptFormat === (keptFormat ?? it.keptFormat)),
      );
    return true;
  }

  keepSnapshot(format: string, at: Cursor, given?: string[]): boolean {
    const chunks = given ?? this.snapshots.find((other) => other.at.hash === at.hash)?.chunks;
    return !!chunks && this.saveSnapshot({ position: at.position, hash: at.hash }, chunks, format);
  }

  /** Chunks compress to about a twentieth. */
  lastKept(format: string): KeptSnapshot | undefined {
    const found = this.snapshots.find(({ keptFormat }) => keptFormat === format);
    return found && { position: found.at.position, bytes: found.chunks.join().length / 20 };
  }

  findSnapshot(atMost = Infinity): SnapshotHeader | undefined {
    const found = this.snapshots.find(({ at }) => at.position <= atMost);
    return found && { ...found.at, chunks: found.chunks.length };
  }

  snapshotChunk(position: number, index: number): string | undefined {
    return this.snapshots.find(({ at }) => at.position === position)?.chunks[index];
  }

  saveSection(epoch: number, { position, parts, supersedes }: StoredSection): boolean {
    if (epoch !== this.head.epoch || position > this.head.position) return false;
    const stays = (part: PartName): boolean =>
      part.position === position ? !parts.has(part.key) : part.key !== supersedes || part.position > position;
    this.parts = [
      ...this.parts.filter(stays),
      ...Array.from(parts, ([key, chunks]) => ({ key, position, chunks })),
    ];
    return true;
  }

  readPart({ key, position }: PartName): string[] {
    return this.parts.find((part) => part.key === key && part.position === position)?.chunks ?? [];
  }

  latestPart(key: string): string[] {
    const positions = this.parts.flatMap((part) => (part.key === key ? part.position : []));
    return this.readPart({ key, position: Math.max(...positions) });
  }

  deleteParts(epoch: number): boolean {
    if (epoch !== this.head.epoch || this.parts.length === 0) return false;
    this.parts = [];
    return true;
  }

  private holds(fence: Head): boolean {
    return fence.epoch === this.head.epoch && fence.hash === this.head.hash;
  }
}
