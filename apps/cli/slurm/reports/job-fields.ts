// What squeue, sacct and scontrol tell of a job in the same words.
import { constants } from 'node:os';
import { formatCommand, formatIndexes, own } from '#contracts';
import { plain } from '../../output/print.js';
import { formatHostList } from '../host-list.js';
import { DEFAULT_PARTITION, partitionsOfJob } from '../partitions.js';
import type { Detail, JobRow } from './job-rows.js';
import type { Column, Field } from './table.js';
import { formatSize, formatSpan } from './units.js';

export type JobField = Field<JobRow> & { needs?: Detail };

export function detailsFor(columns: readonly Column<JobField>[]): Set<Detail> {
  return new Set(columns.flatMap(({ field }) => field.needs ?? []));
}

export const nameOf = ({ job }: JobRow): string => plain(job.name ?? job.id);
export const partitionOf = ({ job }: JobRow): string =>
  job.demand?.selector ? partitionsOfJob(job.demand.selector).join() : DEFAULT_PARTITION;
export const nodeListOf = ({ nodes }: JobRow): string =>
  nodes.length > 1 ? formatHostList(nodes) : nodes.join();
export const cpusOf = ({ job, nodeCount }: JobRow): number =>
  Math.ceil((job.demand?.cpuMillis ?? 0) / 1000) * nodeCount;
export const variableOf = ({ spec }: JobRow, name: string, absent = ''): string =>
  plain(own(spec?.env, name) ?? absent);
export const folderOf = ({ spec }: JobRow): string => plain(spec?.cwd ?? '');

export function indexOf({ index, waiting }: JobRow): string | undefined {
  return waiting ? formatIndexes(waiting) : index?.toString();
}

export function elapsedMsOf({ startedAtMs, endedAtMs }: JobRow): number {
  return startedAtMs === undefined ? 0 : Math.max(0, (endedAtMs ?? Date.now()) - startedAtMs);
}

export function expectedEndOf({ job, startedAtMs, endedAtMs }: JobRow): number | undefined {
  return endedAtMs ?? (startedAtMs && job.timeoutMs && startedAtMs + job.timeoutMs);
}

export function timeLimitOf({ job }: JobRow, isShort = false): string {
  return job.timeoutMs ? formatSpan(job.timeoutMs, isShort) : 'UNLIMITED';
}

/** The code, and the number of the signal. */
export function exitCodeOf({ state, ending }: JobRow): string {
  const code = ending?.exitCode ?? Number(state === 'FAILED' && !ending?.signal);
  return `${code}:${own<number>(constants.signals, ending?.signal ?? '') ?? 0}`;
}

/** Such as `cpu=8,gres/gpu=2,mem=16G,node=1`. */
export function tresOf(row: JobRow): string {
  const { gpu, memoryBytes } = row.job.demand ?? {};
  const { nodeCount } = row;
  const parts = [
    `cpu=${cpusOf(row)}`,
    gpu && `gres/gpu=${gpu.count * nodeCount}`,
    memoryBytes && `mem=${formatSize(memoryBytes * nodeCount)}`,
  ];
  return [...parts.filter(Boolean), `node=${nodeCount}`].join();
}

/** The script or the program, without what starts it. */
export function commandOf({ spec }: JobRow): string {
  return plain(formatCommand(spec?.command.slice(spec.env?.SLURM_SUBMIT_DIR ? 4 : 0) ?? []));
}
