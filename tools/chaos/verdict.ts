import { ledgerFormat, type EventType, type LedgerEntry, type LedgerEvent } from '#contracts';
import { Auditor } from '#domain/audit';
import type { History, Told, Trace } from './history.js';

type Evidence = Pick<History, 'commands' | 'outcomes' | 'restores'> & { traces: Trace[] };

export interface Verdict {
  problems: string[];
  acknowledged: number;
  /** Acknowledged after a backup was begun, and found in the ledger that its restore replaced. */
  lostToRestores: number;
  runs: number;
  /** Of tasks whose earlier run a restore made the ledger forget. */
  rerunsAfterRestores: number;
}

class Ledger {
  readonly events: LedgerEvent[];
  private readonly byKey = new Map<string | undefined, LedgerEvent[]>();

  constructor(readonly entries: LedgerEntry[]) {
    this.events = entries.map((entry) => ledgerFormat.decode(entry));
    for (const event of this.events) {
      const caused = this.byKey.get(event.cause.key) ?? [];
      this.byKey.set(event.cause.key, caused);
      caused.push(event);
    }
  }

  ofType<T extends EventType>(type: T): LedgerEvent<T>[] {
    return this.events.filter((event) => event.type === type) as LedgerEvent<T>[];
  }

  causedBy({ key }: Told): LedgerEvent[] {
    return this.byKey.get(key) ?? [];
  }

  /** Whether the command acted just where its reply said, or had nothing left to do there. */
  bearsOut(told: Told): boolean {
    const { name, subject, position = 0 } = told;
    const isAbout = ({ data }: LedgerEvent): boolean => Object.values(data).includes(subject);
    const caused = this.causedBy(told);
    if (caused[0]) return isAbout(caused[0]) && caused.at(-1)?.position === position;
    if (position > this.events.length) return false;
    const earlier = this.events.slice(0, position).filter(isAbout);
    const last = (...types: EventType[]): EventType | undefined =>
      earlier.findLast(({ type }) => types.includes(type))?.type;
    if (name === 'job.cancel') return last('job.cancelling', 'job.ended') !== undefined;
    if (name === 'node.drain') return last('node.draining', 'node.undrained') === 'node.draining';
    return name === 'node.undrain' && last('node.draining', 'node.undrained') !== 'node.draining';
  }

  audit(atRest: boolean): string[] {
    const auditor = new Auditor();
    for (const [index, entry] of this.entries.entries()) auditor.see(entry, this.events[index]);
    auditor.end();
    const broken = auditor.violations.map(({ position, message }) => `at ${position}: ${message}`);
    return atRest ? [...broken, ...auditor.unsettled()] : broken;
  }
}

const runOf = ({ job, task, number, node }: Trace): string =>
  `attempt ${number} of ${job}[${task}] on ${node}`;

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
  { traces, outcomes }: Evidence,
  final: Ledger,
  replaced: Ledger[],
  verdict: Verdict,
): void {
  const { problems } = verdict;
  const all = <T extends EventType>(type: T): LedgerEvent<T>[] =>
    [final, ...replaced].flatMap((ledger) => ledger.ofType(type));
  const forgotten = replaced.flatMap(({ entries, events }) =>
    events.filter((_, index) => entries[index]?.hash !== final.entries[index]?.hash),
  );
  const rewound = new Set(forgotten.flatMap(({ data }) => ('job' in data ? data.job : [])));
  const starts = traces.filter(({ exitCode }) => exitCode === undefined);
  verdict.runs = starts.length;

  const placed = new Set(all('attempt.placed').map(({ data }) => runOf(data)));
  const once = new Set(all('job.submitted').flatMap(({ data }) => (data.spec.atMostOnce ? data.job : [])));
  const begun = new Set<string>();
  for (const start of starts) {
    const run = runOf(start);
    if (!placed.has(run)) problems.push(`${run} ran, and was never placed`);
    const identity = once.has(start.job) ? `the at-most-once task ${start.job}[${start.task}]` : run;
    if (begun.has(identity) && rewound.has(start.job)) verdict.rerunsAfterRestores++;
    else if (begun.has(identity)) problems.push(`${identity} ran twice`);
    begun.add(identity);
  }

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
