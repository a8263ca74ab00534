/**
 * A snapshot is a list of rows, cut into chunks. Every field of the state is named below, or this does not compile.
 *
 * Turning a large state into text takes seconds, for which gcs cannot stop deciding. So only the rows are taken at
 * once, as shallow copies, and they become text while the state moves on. Jobs are too many even for that, so a job's
 * rows are taken when they are written, or before an event that names the job. An evolver must therefore replace an
 * object that a row shares with the state, and never change it; and what is stored of a job may change only by an event
 * that names it. The property test beside this file checks both.
 */
import { LIMITS, type LedgerEvent } from '#contracts';
import { emptyCluster, existing, nodeSource, type Cluster } from './cluster.js';
import { bundleAt, type Attempt, type Bundle, type Group, type Job, type Node } from './entities.js';
import { setQuarantines, setStreak, trackDelays } from './failures/record.js';
import { addGroup } from './groups/evolve.js';
import { holdAttempt, holdBundle, setLost, setPreempted } from './holdings.js';
import { addJob } from './jobs/evolve.js';
import type { IndexRanges } from './jobs/index-ranges.js';
import type { RangeState } from './jobs/tasks.js';
import { addNode, assignNode } from './nodes/evolve.js';
import type { Subject } from './past/subject.js';
import { keepRoom } from './preemption/evolve.js';

/** Raise it when a row changes. gcs then discards older snapshots and replays the ledger. */
const VERSION = 12;
/** A character takes up to three bytes, and quoting a chunk adds more. */
const CHUNK_LENGTH = LIMITS.pageBytes / 2;
const RANGES_PER_ROW = 4096;

/** `value`: stored as it is. `rows`: stored in rows of its own. `derived`: rebuilt from the rest. */
type Fields<Entity> = Record<keyof Entity, 'value' | 'rows' | 'derived'>;

// prettier-ignore
const FIELDS = {
  cluster: {
    position: 'value', timeline: 'value', rules: 'value',
    tokens: 'rows', nodeTypes: 'rows', deviceClasses: 'rows', claims: 'rows', devices: 'rows', nodes: 'rows',
    expiring: 'rows', retired: 'rows', groups: 'rows', jobs: 'rows', attempts: 'rows', lost: 'rows',
    strikes: 'rows', delayed: 'rows', quarantined: 'rows', shares: 'rows', preemptions: 'rows', victims: 'rows',
    preemptible: 'derived',
    backlog: 'derived', admitting: 'derived', attemptsByOwner: 'derived', closedTo: 'derived', jobIndex: 'derived',
  } satisfies Fields<Cluster>,
  node: {
    name: 'value', offer: 'value', life: 'value', registration: 'value', drain: 'value', pause: 'value',
    withheldBytes: 'value', succeededAt: 'value', keepsResultsUntilMs: 'value', maintenance: 'value',
    quarantines: 'rows',
    labels: 'derived', used: 'derived', attempts: 'derived', released: 'derived', bundles: 'derived', kept: 'derived',
    queuedAhead: 'derived',
  } satisfies Fields<Node>,
  group: {
    name: 'value', id: 'value', project: 'value', owner: 'value', strategy: 'value', priority: 'value',
    position: 'value', createdAtMs: 'value', state: 'value', yieldAtMs: 'value', placed: 'value', preempted: 'value',
    bundles: 'rows',
    weightBytes: 'derived', jobs: 'derived', account: 'derived', preemptions: 'derived',
  } satisfies Fields<Group>,
  bundle: {
    index: 'value', devices: 'value',
    group: 'rows', node: 'rows', demand: 'rows',
    used: 'derived', attempts: 'derived',
  } satisfies Fields<Bundle>,
  job: {
    id: 'value', project: 'value', owner: 'value', spec: 'value', position: 'value', submittedAtMs: 'value',
    failure: 'value', cancelPosition: 'value', hasStarted: 'value', failures: 'value', delivery: 'value',
    revision: 'value', held: 'value', cancellation: 'value', usage: 'value', ranOn: 'value',
    unixAccount: 'value',
    tasks: 'rows', endings: 'rows', streaks: 'rows', results: 'rows',
    weightBytes: 'derived', attempts: 'derived', lost: 'derived', parents: 'derived', dependents: 'derived',
    account: 'derived', preemptions: 'derived', queuedAhead: 'derived',
  } satisfies Fields<Job>,
  attempt: {
    placed: 'value', position: 'value', placedAtMs: 'value', admitByMs: 'value', admitted: 'value',
    leader: 'value', startedAtMs: 'value', stopping: 'value', leaseMs: 'value', released: 'value',
    signals: 'value', warnedOf: 'value', backfilled: 'value', preemption: 'value', preempted: 'value',
    unixAccount: 'value',
    pullingSinceMs: 'value', requeuedAt: 'value', queuedAhead: 'value', recalled: 'value',
    bundle: 'rows', lost: 'rows',
    id: 'derived', job: 'derived', node: 'derived',
  } satisfies Fields<Attempt>,
} as const;

type Values<Entity, Table> = {
  [Name in keyof Table & keyof Entity as Table[Name] extends 'value' ? Name : never]: Entity[Name];
};

function valuesOf<Entity, Table extends Fields<Entity>>(entity: Entity, table: Table): Values<Entity, Table> {
  const values: Record<string, unknown> = {};
  for (const name in entity) {
    const value = entity[name];
    if (value !== undefined && table[name] === 'value') values[name] = value;
  }
  return values as Values<Entity, Table>;
}

/** One kind of row. None is much larger than the event that it came from, so that every chunk fits a message. */
interface Codec<Row> {
  encode(cluster: Cluster): Iterable<Row>;
  encodeJob?: (job: Job) => Iterable<Row>;
  decode(cluster: Cluster, row: Row): unknown;
  /** Absent if no description of a job, node or group depends on the row. An excerpt then leaves it out. */
  subjectOf?(row: Row): Subject;
}

function codec<Row>(
  encode: Codec<Row>['encode'],
  decode: Codec<Row>['decode'],
  subjectOf?: Codec<NoInfer<Row>>['subjectOf'],
): Codec<Row> {
  return { encode, decode, subjectOf };
}

/** All such rows of one job are stored together, in the place of the kind `job`. */
function jobCodec<Row>(
  encodeJob: (job: Job) => Iterable<Row>,
  decode: Codec<Row>['decode'],
  subjectOf: Codec<NoInfer<Row>>['subjectOf'],
): Codec<Row> {
  return { encode: () => [], encodeJob, decode, subjectOf };
}

const ofJob = ([job]: readonly [string, ...unknown[]]): Subject => ({ of: 'job', job });
const ofAttempt = ([attempt]: readonly [string, unknown]): Subject => ({ of: 'cluster', attempt });

/** Matches the text of every row whose subject is the cluster. */
export const CLUSTER_ROWS = /\["(?:cluster|lost|victim)",|"source":"slice\//;

interface RangesRow {
  job: string;
  state: RangeState;
  ranges: [start: number, end: number][];
}

const OTHER_STATES = ['succeeded', 'failed', 'cancelled', 'blocked', 'cancelling', 'ruledOut'] as const;

function* rowsOfRanges(job: string, state: RangesRow['state'], indexes: IndexRanges): Generator<RangesRow> {
  const all = [...indexes.ranges()];
  for (let from = 0; from < all.length; from += RANGES_PER_ROW)
    yield { job, state, ranges: all.slice(from, from + RANGES_PER_ROW) };
}

/** In the order in which they are restored. */
const CODECS: Record<string, Codec<unknown>> = {
  cluster: codec(
    (cluster) => [valuesOf(cluster, FIELDS.cluster)],
    (cluster, row) => Object.assign(cluster, row),
    () => ({ of: 'cluster' }),
  ),
  shares: codec(
    ({ shares: { halfLifeMs, clockMs } }) => [{ halfLifeMs, clockMs }],
    ({ shares }, row) => Object.assign(shares, row),
  ),
  project: codec(
    ({ shares }) => shares.projects,
    ({ shares }, entry) => shares.define(...entry),
  ),
  token: codec(
    ({ tokens }) => tokens.byId.values(),
    ({ tokens }, token) => tokens.add(token),
  ),
  nodeType: codec(
    ({ nodeTypes }) => nodeTypes,
    ({ nodeTypes }, entry) => nodeTypes.set(...entry),
  ),
  deviceClass: codec(
    ({ deviceClasses }) => deviceClasses,
    ({ deviceClasses }, entry) => deviceClasses.set(...entry),
  ),
  claim: codec(
    ({ claims }) => claims,
    ({ claims }, entry) => claims.set(...entry),
  ),
  slices: codec(
    ({ devices }) => devices.sources(),
    ({ devices }, { source, slices, version }) => devices.publish(source, slices, version),
    ({ source }) => {
      const node = source.slice(nodeSource('').length);
      return source === nodeSource(node) ? { of: 'node', node } : { of: 'cluster' };
    },
  ),
  node: codec(
    ({ nodes }) => Array.from(nodes.values(), (node) => valuesOf(node, FIELDS.node)),
    (cluster, row) => assignNode(cluster, addNode(cluster, row), row),
    ({ name }) => ({ of: 'node', node: name }),
  ),
  expiring: codec(
    ({ expiring }) => Array.from(expiring, ({ name }) => name),
    ({ expiring, nodes }, name) => expiring.add(existing(nodes, name)),
  ),
  retired: codec(
    ({ retired }) => Array.from(retired, ({ name }) => name),
    ({ retired, nodes }, name) => retired.add(existing(nodes, name)),
  ),
  quarantine: codec(
    ({ quarantined }) =>
      [...quarantined].flatMap(({ name, quarantines }) => quarantines.map((it) => [name, it] as const)),
    (cluster, [name, quarantine]) => {
      const node = existing(cluster.nodes, name);
      setQuarantines(cluster, node, [...node.quarantines, quarantine]);
    },
    ([node]) => ({ of: 'node', node }),
  ),
  strikes: codec(
    ({ strikes }) =>
      Array.from(strikes.byOwner, ([owner, own]) => [owner, own.succeededAt, [...own.byNode]] as const),
    ({ strikes }, [owner, succeededAt, nodes]) =>
      strikes.byOwner.set(owner, { byNode: new Map(nodes), succeededAt }),
  ),
  group: codec(
    function* ({ groups }) {
      for (const group of groups.values())
        yield [valuesOf(group, FIELDS.group), group.bundles.map(({ demand }) => demand)] as const;
    },
    (cluster, [row, demands]) => Object.assign(addGroup(cluster, row, demands), row),
    ([{ name }]) => ({ of: 'group', group: name }),
  ),
  bundle: codec(
    function* ({ nodes }) {
      for (const { name, bundles } of nodes.values())
        for (const bundle of bundles)
          yield [valuesOf(bundle, FIELDS.bundle), bundle.group.name, name] as const;
    },
    (cluster, [row, group, node]) => {
      const bundle = Object.assign(bundleAt(existing(cluster.groups, group), row.index), row);
      holdBundle(cluster, bundle, existing(cluster.nodes, node), row.devices);
    },
    ([, group, node]) => ({ of: 'group', group, node }),
  ),
  job: jobCodec(
    (job) => [valuesOf(job, FIELDS.job)],
    (cluster, row) => Object.assign(addJob(cluster, row), row),
    ({ id }) => ofJob([id]),
  ),
  history: jobCodec(
    function* ({ id, tasks }) {
      for (const entry of tasks.histories) yield [id, ...entry] as const;
    },
    ({ jobs }, [job, task, history]) => existing(jobs, job).tasks.histories.set(task, history),
    ofJob,
  ),
  tasks: jobCodec(
    function* ({ id, tasks }) {
      for (const { indexes } of tasks.waiting) yield* rowsOfRanges(id, 'waiting', indexes);
      for (const state of OTHER_STATES) if (tasks[state]?.size) yield* rowsOfRanges(id, state, tasks[state]);
    },
    ({ jobs }, { job, state, ranges }) => {
      for (const range of ranges) existing(jobs, job).tasks.add(state, ...range);
    },
    ({ job }) => ofJob([job]),
  ),
  backoff: codec(
    function* ({ delayed }) {
      for (const { id, tasks } of delayed) for (const entry of tasks.backoffs) yield [id, ...entry] as const;
    },
    ({ jobs }, [job, task, notBeforeMs]) => existing(jobs, job).tasks.backoffs.set(task, notBeforeMs),
    ofJob,
  ),
  streak: jobCodec(
    ({ id, streaks = [] }) => Array.from(streaks, (entry) => [id, ...entry] as const),
    ({ jobs }, [job, node, streak]) => setStreak(existing(jobs, job), node, streak),
    ofJob,
  ),
  delayed: codec(
    ({ delayed }) => Array.from(delayed, ({ id }) => id),
    (cluster, id) => trackDelays(cluster, existing(cluster.jobs, id)),
  ),
  ending: jobCodec(
    ({ id, endings = [] }) => endings.map((ending) => [id, ending] as const),
    ({ jobs }, [id, ending]) => {
      const job = existing(jobs, id);
      job.endings ??= [];
      job.endings.push(ending);
    },
    ofJob,
  ),
  results: jobCodec(
    ({ id, results = [] }) => Array.from(results, (entry) => [id, ...entry] as const),
    ({ jobs }, [id, task, results]) => {
      const job = existing(jobs, id);
      job.results ??= new Map();
      job.results.set(task, results);
    },
    ofJob,
  ),
  attempt: codec(
    function* ({ attempts }) {
      for (const attempt of attempts.values())
        yield [valuesOf(attempt, FIELDS.attempt), !!attempt.bundle] as const;
    },
    (cluster, [row, inBundle]) => Object.assign(holdAttempt(cluster, row, inBundle), row),
    ([
      {
        placed: { job, node, group },
      },
    ]) => ({ of: 'attempt', job, node, group }),
  ),
  lost: codec(
    ({ lost }) => Array.from(lost, (attempt) => [attempt.id, attempt.lost] as const),
    (cluster, [id, lost]) => setLost(cluster, existing(cluster.attempts, id), lost),
    ofAttempt,
  ),
  victim: codec(
    ({ victims }) => Array.from(victims, ({ id, preempted }) => [id, preempted] as const),
    (cluster, [id, preempted]) => setPreempted(cluster, existing(cluster.attempts, id), preempted),
    ofAttempt,
  ),
  room: codec(
    ({ preemptions }) => [...preemptions.values()].flatMap(({ rooms }) => rooms),
    keepRoom,
    ({ job, group, node }) => ({ of: job === undefined ? 'group' : 'room', job, group, node }),
  ),
  account: codec(
    ({ shares }) => shares.records(),
    ({ shares }, record) => shares.restore(record),
  ),
};

type Rows = readonly (readonly [kind: string, rows: readonly unknown[]])[];

const JOB_CODECS = Object.entries(CODECS).flatMap(([kind, { encodeJob }]) =>
  encodeJob ? { kind, encodeJob } : [],
);

function rowsOfJob(job: Job): Rows {
  return JOB_CODECS.map(({ kind, encodeJob }) => [kind, [...encodeJob(job)]]);
}

/** The state as it was when this was made, whatever events follow. */
export class Snapshot {
  /** Of all but the jobs. */
  private readonly rows: Rows;
  private readonly position: number;
  /** Oldest first. */
  private readonly jobs: readonly Job[];
  /** The position of the last job that is written. */
  private writtenUpTo = 0;
  private readonly keptJobs = new Map<Job, Rows>();

  constructor(private readonly cluster: Cluster) {
    this.position = cluster.position;
    this.rows = Object.entries(CODECS).map(([kind, { encode }]) => [kind, [...encode(cluster)]]);
    this.jobs = [...cluster.jobs.values()];
  }

  /** Until the last chunk is made, it must see each event before the state does. */
  beforeEvent({ data }: LedgerEvent): void {
    const job = 'job' in data && data.job !== undefined && this.cluster.jobs.get(data.job);
    if (job && job.position > this.writtenUpTo && job.position <= this.position && !this.keptJobs.has(job))
      this.keptJobs.set(job, rowsOfJob(job));
  }

  /** Each is made when it is asked for, so a writer may pause between them. Only once. */
  *chunks(): Generator<string> {
    let texts = [JSON.stringify(['head', VERSION])];
    let length = 0;
    for (const [kind, rows] of this.allRows()) {
      for (const row of rows) {
        const text = JSON.stringify([kind, row]);
        if (length > 0 && length + text.length > CHUNK_LENGTH) {
          yield `[${texts.join()}]`;
          [texts, length] = [[], 0];
        }
        texts.push(text);
        length += text.length;
      }
    }
    yield `[${texts.join()}]`;
  }

  private *allRows(): Generator<Rows[number]> {
    for (const ofKind of this.rows) {
      yield ofKind;
      if (ofKind[0] !== 'job') continue;
      for (const job of this.jobs) {
        this.writtenUpTo = job.position;
        yield* this.keptJobs.get(job) ?? rowsOfJob(job);
      }
    }
  }
}

export function snapshotOf(cluster: Cluster): string[] {
  return [...new Snapshot(cluster).chunks()];
}

function* decodeChunk(chunk: string): Generator<[Codec<unknown>, row: unknown]> {
  for (const [kind, row] of JSON.parse(chunk) as [string, unknown][]) {
    // Every version opens with this row.
    if (kind === 'head' && row !== VERSION)
      throw new Error(`the snapshot has version ${String(row)}, not ${VERSION}`);
    if (kind === 'head') continue;
    const codec = CODECS[kind];
    if (!codec) throw new Error(`the snapshot has a row of the unknown kind ${kind}`);
    yield [codec, row];
  }
}

/** For a reader that must pause between chunks. Start from an empty cluster, and keep to their order. */
export function restoreChunk(cluster: Cluster, chunk: string): void {
  for (const [codec, row] of decodeChunk(chunk)) codec.decode(cluster, row);
}

/** For a reader that restores only some of them. */
export function* rowsOfChunk(chunk: string): Generator<[Subject, restore: (cluster: Cluster) => unknown]> {
  for (const [codec, row] of decodeChunk(chunk))
    if (codec.subjectOf) yield [codec.subjectOf(row), (cluster) => codec.decode(cluster, row)];
}

/** No chunks give an empty cluster. */
export function restoreCluster(chunks: Iterable<string>): Cluster {
  const cluster = emptyCluster();
  for (const chunk of chunks) restoreChunk(cluster, chunk);
  return cluster;
}
