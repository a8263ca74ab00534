// Slurm's accounting, as `sacct -P` prints it: which rows are jobs, and what became of each.
import { didYouMean, formatList, LIMITS } from '#contracts';
import { describeFleet, MAX_NODE_GPUS } from '../fleet/nodes.js';
import { invalidAt } from '../invalid-at.js';
import { hostsIn, inferNodes, type Stay } from './infer-nodes.js';
import type { LogFile } from './lines.js';
import {
  DEFAULT_PROJECT,
  detached,
  Interned,
  MAX_JOBS,
  noJobs,
  SkippedRows,
  tooManyJobs,
  UNKNOWN_OWNER,
  type Log,
} from './log.js';
import { JOB_ID, jobsOf, type Run } from './sacct-jobs.js';
import { SacctLayout, type Cells } from './sacct-layout.js';
import {
  allocationIn,
  elapsedIn,
  suspendedIn,
  timeIn,
  timeoutIn,
  UnreadableCell,
  type Allocation,
} from './sacct-row.js';

export interface SacctOptions {
  /** For a dump with no header. */
  columns?: string[];
  partitions?: string[];
  projectsFrom?: 'account' | 'user' | 'group' | 'none';
}

/** A header may come after the command that made it, or a title. */
const HEADER_LINES = 50;
const CUT_SHORT = /^(CANCELLED|PREEMPTED|NODE_FAIL|BOOT_FAIL|REQUEUED)/;

export async function readSacct(file: LogFile, options: SacctOptions = {}): Promise<Log> {
  const reader = new SacctReader(file.label, options);
  await file.readLines((text, line) => reader.see(text, line));
  return reader.finish();
}

class SacctReader {
  private layout: SacctLayout | undefined;
  private readonly skipped = new SkippedRows();
  /** By id and submit time, which a requeue renews. */
  private readonly runs = new Map<string, Run>();
  private readonly names = new Interned<string>();
  private readonly hosts = new Interned<string[]>();
  private readonly allocations = new Interned<Allocation>();
  private readonly partitions = new Set<string>();
  private cluster: string | undefined;
  /** The latest instant that the dump knows of. */
  private lastMs = 0;

  constructor(
    private readonly label: string,
    private readonly options: SacctOptions,
  ) {
    this.layout = options.columns && new SacctLayout(options.columns, { separator: '|' });
    this.layout?.check('--columns');
  }

  see(text: string, line: number): void {
    // Dumps that were joined end to end repeat their header, perhaps with other columns.
    const found = /^\d+[|_+.]/.test(text) ? undefined : SacctLayout.ofHeader(text);
    if (found) return this.adopt(found);
    if (!this.layout) {
      const sonar = SacctLayout.ofSonarRow(text);
      if (sonar) this.adopt(sonar);
      else if (line > HEADER_LINES || /^\s*JobID\s+\w/i.test(text)) throw this.noHeader(text);
    }
    const cells = this.layout?.read(text) ?? 'above the header';
    try {
      const run = typeof cells === 'string' ? cells : this.runOf(cells, line);
      if (typeof run === 'string') this.skipped.add(run, line);
      else this.add(run);
    } catch (error) {
      if (!(error instanceof UnreadableCell)) throw error;
      this.skipped.add(error.message, line);
    }
  }

  private adopt(layout: SacctLayout): void {
    const { partitions, projectsFrom } = this.options;
    layout.check(this.label);
    if (partitions && !layout.has('Partition'))
      throw invalidAt('--partition', 'the dump has no Partition column');
    if (projectsFrom === 'group' && !layout.has('Group'))
      throw invalidAt('--projects-from', 'the dump has no Group column');
    this.layout = layout;
  }

  private noHeader(text = ''): Error {
    return invalidAt(
      this.label,
      /^\s*JobID\s+\w/i.test(text)
        ? 'has columns of fixed width, which cut values short; run sacct again with --parsable2'
        : "has no header with JobID; name its columns as in sacct's --format, with --columns JobID,User,Submit,...",
    );
  }

  /** The run, or why the row is left out. */
  private runOf(cell: Cells, line: number): Run | string {
    const id = cell('JobID') ?? cell('JobIDRaw') ?? '';
    if (/^\d[\d_+]*\./.test(id)) return 'a step of a job';
    if (!JOB_ID.test(id)) return 'JobID is not the id of a job';
    this.checkCluster(cell('Cluster'));
    if (!this.isInPartitions(cell('Partition') ?? '')) return 'in another partition';

    const state = (cell('State') ?? '').toUpperCase();
    const [startMs, endMs] = [timeIn(cell, 'Start'), timeIn(cell, 'End')];
    const [submitted, eligible] = [timeIn(cell, 'Submit'), timeIn(cell, 'Eligible')];
    const submitMs = submitted ?? eligible;
    if (submitMs === undefined) return 'no submit time';
    const spanMs =
      startMs === undefined || endMs === undefined ? undefined : endMs - startMs - suspendedIn(cell);
    const runMs = elapsedIn(cell) ?? spanMs;
    const nodeList = cell('NodeList') ?? '';
    const hasNoNodes = /^none\b/i.test(nodeList);
    // Older releases give a job that was cancelled in the queue a start, equal to its end.
    const neverRan = !runMs && (startMs === undefined || hasNoNodes || state.startsWith('CANCELLED'));
    const isWaiting =
      state === 'PENDING' || (neverRan && state === '' && cell('End') !== undefined && !endMs);
    if (isWaiting && cell('Eligible') !== undefined && !eligible) return 'held, or waits for another job';
    if (!isWaiting && neverRan && (state !== 'COMPLETED' || hasNoNodes)) return 'ended before it started';
    if ((runMs ?? 0) < 0) return 'ends before it starts';
    const isRunning = state ? /^(RUNNING|SUSPENDED)/.test(state) : cell('End') !== undefined && !endMs;
    if (runMs === undefined && !isWaiting && !isRunning) return 'no end time';

    const hosts = isWaiting || hasNoNodes ? [] : this.hosts.get(nodeList, hostsIn);
    const told = allocationIn(cell);
    const allocation = { ...told, nodes: told.nodes || hosts.length || 1 };
    if (allocation.cores === 0) return 'no number of cores';
    if (allocation.nodes > LIMITS.gangSize) return `on more than ${LIMITS.gangSize} nodes`;
    if (allocation.gpus > allocation.nodes * MAX_NODE_GPUS)
      return `more than ${MAX_NODE_GPUS} GPUs on a node`;
    const owner = cell('User') || cell('UID') || UNKNOWN_OWNER;
    const { projectsFrom = 'account' } = this.options;
    // Slurm's accounts know no letter case.
    const project = { account: cell('Account')?.toLowerCase(), user: owner, group: cell('Group'), none: '' }[
      projectsFrom
    ];
    const ranUntilMs = isWaiting || !startMs ? 0 : startMs + (runMs ?? 0);
    this.lastMs = Math.max(this.lastMs, submitMs, ranUntilMs);
    return {
      line,
      id: detached(id),
      project: this.names.get(project || DEFAULT_PROJECT, String),
      owner: this.names.get(owner, String),
      submitMs,
      // Some releases move Eligible past the start, as they do for the tasks of an array.
      eligibleMs: Math.max(submitMs, Math.min(eligible ?? 0, (!isWaiting && startMs) || Infinity)),
      // The start of a job that waits is only Slurm's forecast.
      startMs: isWaiting ? undefined : startMs,
      runMs: isWaiting ? undefined : runMs,
      phase: isWaiting ? 'waiting' : isRunning ? 'running' : CUT_SHORT.test(state) ? 'cut-short' : 'ended',
      timeoutMs: timeoutIn(cell),
      allocation: this.allocations.get(JSON.stringify(allocation), (key) => JSON.parse(key) as Allocation),
      hosts: hosts.length === allocation.nodes ? hosts : undefined,
    };
  }

  private checkCluster(cluster: string | undefined): void {
    this.cluster ||= cluster;
    if (cluster && cluster !== this.cluster)
      throw invalidAt(
        this.label,
        `has the clusters ${this.cluster} and ${cluster}; dump one at a time, with sacct's --clusters`,
      );
  }

  /** A job that waits may list several. */
  private isInPartitions(list: string): boolean {
    const { partitions } = this.options;
    if (!partitions) return true;
    const own = list.split(',');
    for (const name of own) this.partitions.add(this.names.get(name, String));
    return own.some((name) => partitions.includes(name));
  }

  /** Dumps that overlap have a job twice, and the one that was made later knows more of it. */
  private add(run: Run): void {
    const key = `${run.id} ${run.submitMs}`;
    const other = this.runs.get(key);
    const isEarlierRun = other?.startMs && run.startMs && other.startMs !== run.startMs;
    const ownKey = isEarlierRun ? `${key} ${run.startMs}` : key;
    const same = this.runs.get(ownKey);
    const keepsOther = same && (same.runMs ?? -1) >= (run.runMs ?? -1) && same.phase !== 'waiting';
    if (same) this.skipped.add('repeats another row', keepsOther ? run.line : same.line);
    if (!keepsOther) this.runs.set(ownKey, run);
    if (this.runs.size > MAX_JOBS) throw tooManyJobs(this.label);
  }

  finish(): Log {
    const { layout, skipped } = this;
    if (!layout) throw skipped.list().length > 0 ? this.noHeader() : invalidAt(this.label, 'is empty');
    const unknown = this.options.partitions?.find((name) => !this.partitions.has(name));
    if (unknown !== undefined && this.partitions.size > 0) {
      const advice = didYouMean(unknown, this.partitions) || `; it has ${formatList([...this.partitions])}`;
      throw invalidAt('--partition', `the dump has no job in "${unknown}"${advice}`);
    }
    const runs = [...this.runs.values()];
    for (const run of runs)
      if (run.phase === 'running') run.runMs ??= this.lastMs - (run.startMs ?? this.lastMs);
    const { jobs, notes } = jobsOf(runs, layout, skipped);
    if (jobs.length === 0) throw noJobs(this.label, skipped);
    const nodes = inferNodes(runs.filter((run): run is Run & Stay => !!run.hosts && !!run.startMs));
    return {
      history: { jobs, nodes, skipped: skipped.list(), notes },
      zeroMs: 0,
      aboutNodes:
        nodes.length > 0
          ? `The fleet is inferred from the most that ran on each node at once: ${describeFleet(nodes)}. ` +
            'The real one may be larger; give it with --nodes.'
          : 'has no NodeList and Start to infer a fleet from; give one, as in ' +
            '--nodes count=20,cpu=64,memory=512Gi,gpu=8,gpu-model=H100',
    };
  }
}
