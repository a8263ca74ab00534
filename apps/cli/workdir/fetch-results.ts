import { hasEnded, listResults, readResults, type BerthClient, type TaskResults } from '#client';
import { childOf, readArchive, spellPath, type ArchiveEntry } from '#client/node';
import { BerthError, counted, formatBytes, isIndexed, type JobDetail } from '#contracts';
import { EXIT } from '../output/errors.js';
import { note, print } from '../output/print.js';
import { signalExitCode } from '../jobs/outcome.js';
import { checkTask } from '../jobs/task-flag.js';
import { Destination } from './destination.js';
import { earlierResults } from './earlier-results.js';
import { describeFiles, describeMissing, isMissing } from './report-results.js';

export interface FetchFlags {
  into: string;
  task?: number;
  force?: boolean;
  list?: boolean;
}

const MAX_NAMED = 20;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Each entry, with the folder that it goes under. */
type Entries = AsyncGenerator<[entry: ArchiveEntry, under: string]>;

async function* entriesOf(
  client: BerthClient,
  job: JobDetail,
  tasks: TaskResults[],
  byIndex: boolean,
  signal?: AbortSignal,
): Entries {
  for (const { task, stored } of tasks) {
    if (!stored) continue;
    const archive = readResults(client, { job: job.id, task, digest: stored.digest }, { signal });
    for await (const entry of readArchive(archive)) {
      signal?.throwIfAborted();
      yield [entry, byIndex ? String(task) : ''];
    }
  }
}

/** Those that are pruned are passed over. */
async function* earlierEntriesOf(...[client, job, tasks, ...rest]: Parameters<typeof entriesOf>): Entries {
  try {
    for await (const [earlier, left] of earlierResults(client, job, tasks))
      yield* entriesOf(client, earlier, left, ...rest);
  } catch (error) {
    if (!(error instanceof BerthError && error.code === 'results-pruned')) throw error;
  }
}

async function list(entries: Entries): Promise<void> {
  for await (const [entry, under] of entries) {
    if (entry.kind === 'folder') continue;
    const size = entry.kind === 'file' ? formatBytes(entry.sizeBytes) : entry.kind;
    await print(`${size.padStart(8)}  ${spellPath(childOf(under, entry.path))}`);
  }
}

function refusal(heading: string, names: string[], advice: string): BerthError {
  const more = names.length > MAX_NAMED ? [`and ${names.length - MAX_NAMED} more`] : [];
  const lines = [...names.slice(0, MAX_NAMED), ...more].map((line) => `  ${line}`);
  return new BerthError('conflict', [`nothing was fetched, since ${heading}:`, ...lines, advice].join('\n'));
}

/** `earlier` is read only if files differ. What a retried task left before is replaced unasked. */
async function bringBack(entries: Entries, earlier: Entries, { into, force }: FetchFlags): Promise<void> {
  const destination = new Destination(into);
  const total = { files: 0, bytes: 0, deleted: 0 };
  try {
    for await (const [entry, under] of entries) {
      await destination.add(entry, under);
      if (entry.kind === 'deleted') total.deleted++;
      else if (entry.kind !== 'folder') total.files++;
      if (entry.kind === 'file') total.bytes += entry.sizeBytes;
    }
    const { obstacles, unrecognized } = destination;
    if (obstacles.length > 0)
      throw refusal('not even --force replaces these', obstacles, 'Name another folder with --into.');
    if (unrecognized.size > 0 && !force)
      for await (const [entry, under] of earlier) await destination.recognize(entry, under);
    if (unrecognized.size > 0 && !force)
      throw refusal(
        'the results differ from these',
        [...unrecognized.values()],
        'Replace them with --force, or name another folder with --into.',
      );
    destination.apply();
  } finally {
    destination.close();
  }
  const { differing, equalFiles } = destination;
  const remarks = [
    equalFiles && `${equalFiles} of them already there`,
    differing.length && `${differing.length} replaced`,
  ];
  await print(
    [`fetched ${describeFiles(total.files, total.bytes)} into ${into}`, ...remarks.filter(Boolean)].join(
      ', ',
    ),
  );
  if (total.deleted > 0)
    note(
      `the job also deleted ${counted(total.deleted, 'shipped path')}, which --list names; fetch deletes nothing`,
    );
}

/** A signal ends the work, and not the process, so that nothing half done stays behind. Gives that signal. */
async function untilSignalled(work: (signal: AbortSignal) => Promise<void>): Promise<string | undefined> {
  const controller = new AbortController();
  let received: string | undefined;
  const abort = (name: string): void => {
    received = name;
    controller.abort();
  };
  for (const name of SIGNALS) process.on(name, abort);
  try {
    await work(controller.signal);
    return undefined;
  } catch (error) {
    if (received === undefined) throw error;
    return received;
  } finally {
    for (const name of SIGNALS) process.off(name, abort);
  }
}

async function isFinal(client: BerthClient, job: JobDetail, task: number | undefined): Promise<boolean> {
  if (hasEnded(job) || task === undefined) return hasEnded(job);
  for await (const { task: index, verdict } of client.endedAttempts(job.id))
    if (index === task && verdict && verdict.outcome !== 'REQUEUED') return true;
  return false;
}

/** Gives the exit code, which is 0 only if nothing is left elsewhere and no more can come. */
export async function fetchResults(client: BerthClient, id: string, flags: FetchFlags): Promise<number> {
  const job = await client.query('job.get', { job: id });
  const { task } = flags;
  checkTask(job, task);
  if (job.spec.workdir === undefined)
    throw new BerthError('no-results', `${id} has no results, since it ran without --workdir`);
  if (job.spec.collect?.length === 0)
    throw new BerthError('no-results', `${id} has no results, since it ran with --no-collect`);

  // Asked first, so that an attempt which ends in between is not taken to be fetched.
  const final = await isFinal(client, job, task);
  const tasks = (await listResults(client, id)).filter((each) => task === undefined || each.task === task);
  const byIndex = isIndexed(job.spec) && task === undefined;
  if (flags.list) await list(entriesOf(client, job, tasks, byIndex));
  else if (tasks.some(({ stored }) => stored)) {
    const signal = await untilSignalled((stop) =>
      bringBack(
        entriesOf(client, job, tasks, byIndex, stop),
        earlierEntriesOf(client, job, tasks, byIndex, stop),
        flags,
      ),
    );
    if (signal !== undefined) return signalExitCode(signal);
  }

  const missing = tasks.filter(isMissing);
  for (const each of missing) note(describeMissing(job, each));
  if (!final)
    note(
      `${id} has not ended, and an attempt's results come only at its end; fetch again after "berth wait ${id}"`,
    );
  else if (tasks.length === 0) note(`${task === undefined ? id : `task ${task}`} left no results`);
  return final && missing.length === 0 ? 0 : EXIT.failure;
}
