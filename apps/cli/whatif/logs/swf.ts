// The Standard Workload Format of the Parallel Workloads Archive: a job a line, in up to 18 numbers, with -1 for unknown.
import { counted, MAX_DURATION_MS, type JobSpec } from '#contracts';
import type { PastJob } from '#domain/whatif';
import { MAX_POOL_CORES, poolOf } from '../fleet/nodes.js';
import type { LogFile } from './lines.js';
import {
  DEFAULT_PROJECT,
  Interned,
  JobIds,
  MAX_JOBS,
  noJobs,
  SkippedRows,
  specOf,
  tooManyJobs,
  UNKNOWN_OWNER,
  type Log,
} from './log.js';

export interface SwfOptions {
  /** In place of the header's. */
  poolCores?: number;
  projectsFrom?: 'user' | 'group' | 'none';
}

interface SwfRow {
  line: number;
  job: string;
  submitMs: number;
  waitMs: number;
  runMs: number;
  cores: number;
  requestedMs: number;
  status: number;
  user: number;
  group: number;
}

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const HEADER = /^[;\s]+(MaxProcs|MaxNodes|UnixStartTime)\s*:\s*(\d{1,12})(?:\.0*)?(?:\s|$)/i;
/** Up to the allocated processors. Later fields may be left out. */
const FEWEST_FIELDS = 5;
/** The fields that are read, from 1. */
const READ_FIELDS = [1, 2, 3, 4, 5, 8, 9, 11, 12, 13];
/** Of the rows that follow a job's own, one for each stretch that it ran between checkpoints. */
const PARTIAL_STATUSES = [2, 3, 4];
const CANCELLED_STATUS = 5;
/** A model may count from 1970. */
const MAX_SUBMIT_MS = Date.UTC(2200, 0);

/** The row, or why it is left out. */
function rowOf(text: string, line: number): SwfRow | string {
  const fields = text.replace(/;.*/s, '').trim().split(/\s+/);
  if (fields.length < FEWEST_FIELDS) return `fewer than ${FEWEST_FIELDS} fields with spaces between them`;
  const wrong = READ_FIELDS.find((at) => !NUMBER.test(fields[at - 1] ?? '-1'));
  if (wrong) return `field ${wrong} is not a number`;
  const field = (at: number): number => Number(fields[at - 1] ?? -1);
  const ms = (at: number): number => Math.ceil(field(at) * 1000 - 1e-3);
  const row = {
    line,
    job: String(field(1)),
    submitMs: Math.round(field(2) * 1000),
    waitMs: field(3) < 0 ? -1 : Math.round(field(3) * 1000),
    runMs: ms(4),
    cores: Math.ceil(field(8) > 0 ? field(8) : field(5)),
    requestedMs: Math.min(ms(9), MAX_DURATION_MS),
    status: field(11),
    user: field(12),
    group: field(13),
  };
  if (row.submitMs < 0) return 'no submit time';
  if (row.cores <= 0) return 'no number of processors';
  if (row.runMs <= 0) return 'no run time';
  return row.submitMs > MAX_SUBMIT_MS || Math.max(row.runMs, row.waitMs) > MAX_DURATION_MS
    ? 'a time that is too large'
    : row;
}

/** With the cleaning that is usual in studies of these logs, so that figures compare with theirs. */
export async function readSwf(file: LogFile, options: SwfOptions = {}): Promise<Log> {
  const header = new Map<string, number>();
  const skipped = new SkippedRows();
  const rows: SwfRow[] = [];
  await file.readLines((text, line) => {
    if (/^\s*;/.test(text)) {
      const [, name = '', value] = HEADER.exec(text) ?? [];
      if (Number(value) > 0 && !header.has(name.toLowerCase())) header.set(name.toLowerCase(), Number(value));
      return;
    }
    const row = rowOf(text, line);
    if (typeof row === 'string') skipped.add(row, line);
    else if (rows.push(row) > MAX_JOBS) throw tooManyJobs(file.label);
  });

  const poolCores = options.poolCores ?? header.get('maxprocs') ?? header.get('maxnodes');
  const zeroMs = (header.get('unixstarttime') ?? 0) * 1000;
  // The usual cleaning would leave nothing of a model, or of a log from a scheduler that asked for no limits.
  const hasLimits = rows.some(({ requestedMs }) => requestedMs > 0);
  const names = new Interned<string>();
  const nameOf = (kind: string, number: number, unknown: string): string =>
    number < 0 ? unknown : names.get(`${kind}-${Math.round(number)}`, String);
  const specs = new Interned<JobSpec>();
  const ids = new JobIds();
  const submitsById = new Map<string, number>();
  const jobs: PastJob[] = [];
  let cut = 0;
  for (const row of rows) {
    const { cores, line, runMs, waitMs } = row;
    const timeoutMs = hasLimits ? row.requestedMs : undefined;
    const earlierSubmitMs = submitsById.get(row.job);
    if (earlierSubmitMs !== undefined && PARTIAL_STATUSES.includes(row.status))
      skipped.add('a part of a job above', line);
    else if (earlierSubmitMs === row.submitMs) skipped.add('repeats another row', line);
    else if (cores > (poolCores ?? MAX_POOL_CORES)) skipped.add('wider than the pool', line);
    else if (timeoutMs !== undefined && timeoutMs <= 0) skipped.add('no requested time', line);
    else {
      const submitMs = zeroMs + row.submitMs;
      const by = options.projectsFrom ?? 'none';
      submitsById.set(row.job, row.submitMs);
      if (runMs > (timeoutMs ?? Infinity)) cut++;
      jobs.push({
        id: ids.next(row.job),
        project: by === 'none' ? DEFAULT_PROJECT : nameOf(by, row[by], DEFAULT_PROJECT),
        owner: nameOf('user', row.user, UNKNOWN_OWNER),
        submitMs,
        spec: specs.get(`${cores} ${timeoutMs}`, () =>
          specOf({ cpuMillis: cores * 1000, memoryBytes: 0 }, timeoutMs),
        ),
        task: {
          runMs: Math.min(runMs, timeoutMs ?? Infinity),
          startMs: waitMs < 0 ? undefined : submitMs + waitMs,
          doubt: row.status === CANCELLED_STATUS ? 'lower-bound' : undefined,
        },
      });
    }
  }
  if (jobs.length === 0) throw noJobs(file.label, skipped);

  const notes: string[] = [];
  if (cut > 0) notes.push(`The run time of ${counted(cut, 'job')} was cut to the requested time.`);
  if (!hasLimits)
    notes.push('The log has no requested times, so no job has a timeout, and none can backfill.');
  const source = header.has('maxprocs') ? 'MaxProcs' : 'MaxNodes';
  return {
    history: { jobs, nodes: poolCores ? [poolOf(poolCores * 1000)] : [], skipped: skipped.list(), notes },
    zeroMs,
    aboutNodes: poolCores
      ? `The pool has ${counted(poolCores, 'processor')}, from the header's ${source}.`
      : 'its header has no MaxProcs; give the size of the pool, as in --nodes cpu=128',
  };
}
