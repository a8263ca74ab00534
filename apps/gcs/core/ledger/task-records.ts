// The read model's records about single tasks: their ended attempts, and their cancellations.
import { ledgerFormat, type Cancellation, type EndedAttemptSummary, type LedgerEvent } from '#contracts';
import { cancellationOf, IndexRanges, timeOf } from '#domain/cluster';
import type { EventStore, FoundRecord, StoredRecord } from '#runtime';

/**
 * A cancellation of up to this many tasks is indexed under each, since a job can have a million such. A larger one
 * would swell its commit, and is found by its job alone: as no task is cancelled twice, those are few.
 */
const FEW_TASKS = 100;
const MOST_WIDE_CANCELLATIONS = 10_000;

interface StoredCancellation {
  tasks: string;
  cancellation: Cancellation;
}

export function attemptRecordOf(event: LedgerEvent<'attempt.ended'>): StoredRecord {
  const { job: key, project, reason: state, task, node } = event.data;
  // One that was declined never ran, and does not count as the task's latest.
  const about = state === 'DECLINED' ? undefined : { tasks: [task], node };
  return { kind: 'attempt', position: event.position, key, project, state, searchText: '', about };
}

export function cancellationRecordOf(event: LedgerEvent<'task.cancelling'>): StoredRecord {
  const { job: key, project, reason: state, tasks } = event.data;
  const stored: StoredCancellation = { tasks, cancellation: cancellationOf(event) };
  const row = { position: event.position, key, project, state, searchText: '', body: JSON.stringify(stored) };
  const indexes = IndexRanges.parse(tasks);
  return indexes.size > FEW_TASKS
    ? { kind: 'wide-cancellation', ...row }
    : { kind: 'cancellation', ...row, about: { tasks: [...indexes] } };
}

export function attemptIn({ position, body }: Pick<FoundRecord, 'position' | 'body'>): EndedAttemptSummary {
  const event = ledgerFormat.decode({ position, text: body }) as LedgerEvent<'attempt.ended'>;
  return { ...event.data, position, recordedAtMs: timeOf(event) };
}

const cancellationIn = ({ body }: { body: string }): StoredCancellation =>
  JSON.parse(body) as StoredCancellation;

/** One job's, as they were before a position. */
export class TaskRecords {
  constructor(
    private readonly store: EventStore,
    private readonly job: string,
    private readonly before: number,
  ) {}

  async latestAttempts(tasks: number[]): Promise<Map<number, EndedAttemptSummary>> {
    const { store, job, before } = this;
    const records = await store.findTaskRecords({ kind: 'attempt', job, tasks, before });
    return new Map(records.map((record) => [record.task, attemptIn(record)]));
  }

  /** The latest of one task that ended after a position, oldest first. */
  async attemptsOf(task: number, limit: number, after = 0): Promise<EndedAttemptSummary[]> {
    const { store, job } = this;
    const found: EndedAttemptSummary[] = [];
    while (found.length < limit) {
      const before = found[0]?.position ?? this.before;
      const [record] = await store.findTaskRecords({ kind: 'attempt', job, tasks: [task], before });
      if (!record || record.position <= after) break;
      found.unshift(attemptIn(record));
    }
    return found;
  }

  /** Of those among the tasks that were cancelled without their job. */
  async cancellations(tasks: number[]): Promise<Map<number, Cancellation>> {
    const { store, job, before } = this;
    const found = new Map<number, Cancellation>();
    for (const record of await store.findTaskRecords({ kind: 'cancellation', job, tasks, before }))
      found.set(record.task, cancellationIn(record).cancellation);
    if (found.size === tasks.length) return found;
    const wanted = IndexRanges.from(tasks);
    const filter = { key: job, before, order: 'oldest', limit: MOST_WIDE_CANCELLATIONS } as const;
    for (const record of await store.findRecords({ kind: 'wide-cancellation', ...filter })) {
      const { tasks: indexes, cancellation } = cancellationIn(record);
      for (const task of wanted.intersect(IndexRanges.parse(indexes))) found.set(task, cancellation);
    }
    return found;
  }
}
