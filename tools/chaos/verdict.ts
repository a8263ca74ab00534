import type { EventType, LedgerEntry, LedgerEvent } from '#contracts';
import type { History } from './history.js';
import { Ledger } from './ledger.js';
import { judgeOverlap } from './overlap.js';
import { isTrace, runOf, type Line } from './trace-file.js';

type Evidence = Omit<History, 'problems'> & { lines: Line[] };

export interface Verdict {
  problems: string[];
  acknowledged: number;
  /** Acknowledged after a backup was begun, and found in the ledger that its restore replaced. */
  lostToRestores: number;
  runs: number;
  /** Of tasks whose earlier run a restore made the ledger forget. */
  rerunsAfterRestores: number;
}

function judgeCommands(
  { commands, restores }: Evidence,
  final: Ledger,
  replaced: Ledger[],
  verdict: Verdict,
): void {
  for (const told of commands) {
    const what = `${told.name} ${told.subject} (${told.key})`;
    if (told.position === undefined) {
      if (final.causedBy(told).length > 0) verdict.problems.push(`${what} was refused, and acted`);
      continue;
    }
    verdict.acknowledged++;
    if (final.bearsOut(told)) continue;
    const lastHolder = replaced.findLastIndex((ledger) => ledger.bearsOut(told));
    if (told.atMs > (restores[lastHolder]?.backupAtMs ?? Infinity)) verdict.lostToRestores++;
    else verdict.problems.push(`${what} was acknowledged at ${told.position}, and is lost`);
  }
}

function judgeTasks(
  { lines, outcomes, mayOverlap }: Evidence,
  final: Ledger,
  replaced: Ledger[],
  verdict: Verdict,
): void {
  const { problems } = verdict;
  const all = <T extends EventType>(type: T): LedgerEvent<T>[] =>
    [final, ...replaced].flatMap((ledger) => ledger.ofType(type));
  const traces = lines.filter(isTrace);
  const starts = traces.filter(({ kind }) => kind === 'start');
  verdict.runs = starts.length;

  const placed = new Set(all('attempt.placed').map(({ data }) => `${data.attempt} ${runOf(data)}`));
  for (const start of starts)
    if (!placed.has(`${start.attempt} ${runOf(start)}`))
      problems.push(`${runOf(start)} ran, and was never placed`);

  const overlap = judgeOverlap(lines, {
    mayOverlap: new Set(mayOverlap),
    atMostOnce: new Set(all('job.submitted').flatMap(({ data }) => (data.spec.atMostOnce ? data.job : []))),
    taken: replaced.map((ledger, index) => ledger.missingFrom(replaced[index + 1] ?? final)),
  });
  problems.push(...overlap.problems);
  verdict.rerunsAfterRestores = overlap.rerunsAfterRestores;

  const exits = new Set(traces.map((trace) => `${runOf(trace)} exited with ${trace.exitCode}`));
  for (const { data } of all('attempt.ended')) {
    const claim = `${runOf(data)} exited with ${data.exitCode}`;
    if (data.reason === 'EXITED' && !data.signal && !exits.has(claim))
      problems.push(`the ledger says that ${claim}, and the task does not`);
  }

  const succeeded = new Set(
    traces.flatMap(({ job, task, exitCode }) => (exitCode === 0 ? `${job} ${task}` : [])),
  );
  for (const { data } of all('job.ended'))
    for (let task = 0; data.state === 'SUCCEEDED' && task < data.tasks.total; task++)
      if (!succeeded.has(`${data.job} ${task}`))
        problems.push(`${data.job} succeeded without its task ${task}`);

  const ended = new Set(all('job.ended').map(({ data }) => `${data.job} ${data.state}`));
  for (const [job, state] of outcomes)
    if (!ended.has(`${job} ${state}`)) problems.push(`a client was told that ${job} is ${state}`);
}

/** Compares what clients were told and what tasks did with the ledger, and with those that restores replaced. */
export function judge(evidence: Evidence, entries: LedgerEntry[]): Verdict {
  const final = new Ledger(entries);
  const replaced = evidence.restores.map((restore) => new Ledger(restore.replaced));
  const problems = [...final.audit(true), ...replaced.flatMap((ledger) => ledger.audit(false))];
  const hashes = new Set<string | undefined>(
    replaced.flatMap((ledger) => ledger.entries.map(({ hash }) => hash)),
  );
  for (const { position, data } of final.ofType('timeline.started'))
    if (data.reason === 'restored' && !hashes.has(data.lostHash))
      problems.push(`at ${position}: a restore is recorded that never happened`);
  const verdict = { problems, acknowledged: 0, lostToRestores: 0, runs: 0, rerunsAfterRestores: 0 };
  judgeCommands(evidence, final, replaced, verdict);
  judgeTasks(evidence, final, replaced, verdict);
  return verdict;
}
