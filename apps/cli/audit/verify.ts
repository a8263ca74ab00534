import { BerthError, counted, scalingFormat, type Cursor } from '#contracts';
import { Auditor, ChainAuditor, type Violation } from '#domain/audit';
import { EXIT } from '../output/errors.js';
import { print, printJson } from '../output/print.js';
import { readCheckpoint, writeCheckpoint, type Checkpoint, type Restore } from './checkpoint.js';
import { replay, sourceOf, type SourceFlags } from './replay.js';
import type { Line } from './source.js';

const KEPT_HASHES = 10_000;

type Store = Line['store'];
type Finding = Violation & { store: Store };

/** One run of the checks over both stores, from their first events or from a checkpoint. */
class Verification {
  readonly auditors = { ledger: new Auditor(), autoscaler: new ChainAuditor(scalingFormat) };
  readonly restores: Restore[];
  /** The heads of the checkpoint. */
  readonly from: Record<Store, Cursor>;
  /** The stores that have yet to show the checkpoint's head. Nothing of them is checked until they do. */
  private readonly unproven = new Set<Store>();
  private readonly hashes: Set<string>;

  constructor(
    private readonly sought: Set<string>,
    checkpoint: Checkpoint | undefined,
  ) {
    for (const store of ['ledger', 'autoscaler'] as const) {
      if (checkpoint) this.auditors[store].restore(checkpoint.books[store]);
      if (this.auditors[store].head.position > 0) this.unproven.add(store);
    }
    this.from = { ledger: this.auditors.ledger.head, autoscaler: this.auditors.autoscaler.head };
    this.restores = checkpoint?.restores ?? [];
    this.hashes = new Set(checkpoint?.hashes);
  }

  see({ store, entry, event: parsed }: Line): void {
    if (this.unproven.has(store)) {
      const { position, hash } = this.from[store];
      if (entry.position === position && entry.hash === hash) this.unproven.delete(store);
      return;
    }
    if (this.sought.has(entry.hash)) this.hashes.add(entry.hash);
    const event = this.auditors[store].see(entry, parsed);
    if (event?.type === 'timeline.started' && event.data.reason === 'restored')
      this.restores.push({ position: event.position, lostPosition: event.data.lostPosition });
  }

  /** Of the stores that were read, those that do not go on from the checkpoint. */
  broken(leftOut: Store | undefined): Finding[] {
    return [...this.unproven]
      .filter((store) => store !== leftOut)
      .map((store) => ({
        store,
        position: this.from[store].position,
        message: `the checkpoint's event, with the hash ${this.from[store].hash}, is not there; the events were cut short, rewritten or restored from a backup, or are another cluster's`,
      }));
  }

  checkpoint(): Checkpoint {
    const { ledger, autoscaler } = this.auditors;
    const heads = [ledger.head, autoscaler.head].flatMap(({ position, hash }) => (position > 0 ? hash : []));
    const hashes = [...new Set([...this.hashes, ...heads])];
    const books = { ledger: ledger.books(), autoscaler: autoscaler.books() };
    return { books, restores: this.restores, hashes: hashes.slice(-KEPT_HASHES) };
  }

  /** It ends the audit, so a checkpoint comes first. */
  findings(): Finding[] {
    const { ledger, autoscaler } = this.auditors;
    const after = this.from.ledger.position;
    ledger.end();
    const missing = (hash: string): string =>
      after > 0
        ? `the hash ${hash} is unknown to the checkpoint, and no event after it has it; verify without --checkpoint to look before position ${after}`
        : `the ledger ends, and no event has the hash ${hash}; it was cut short or rewritten`;
    return [
      ...ledger.violations.map((violation): Finding => ({ store: 'ledger', ...violation })),
      ...autoscaler.violations
        .slice(0, 1)
        .map((violation): Finding => ({ store: 'autoscaler', ...violation })),
      ...[...this.sought]
        .filter((hash) => !this.hashes.has(hash))
        .map((hash): Finding => ({
          store: 'ledger',
          position: ledger.head.position,
          message: missing(hash),
        })),
    ];
  }
}

export async function verify(flags: SourceFlags & { head?: string[]; checkpoint?: string }): Promise<void> {
  const sought = new Set(flags.head?.map((hash) => hash.trim().toLowerCase()));
  if ([...sought].some((hash) => !/^[0-9a-f]{64}$/.test(hash)))
    throw new BerthError('invalid', '--head: expected 64 hexadecimal digits');
  if (flags.checkpoint === '') throw new BerthError('invalid', '--checkpoint: expected the name of a file');
  const checkpoint = flags.checkpoint === undefined ? undefined : readCheckpoint(flags.checkpoint);
  const run = new Verification(sought, checkpoint);
  const { auditors, restores, from } = run;
  const source = await sourceOf(flags);
  const positions = { ledger: from.ledger.position, autoscaler: from.autoscaler.position };
  for await (const lines of replay(source, { scaling: 'wanted', from: positions }))
    for (const line of lines) run.see(line);

  const broken = run.broken(source.leftOut);
  const reached = flags.checkpoint !== undefined && broken.length === 0 && run.checkpoint();
  const violations = [...broken, ...run.findings()];
  const ok = violations.length === 0;
  if (!ok) process.exitCode = EXIT.failure;
  const [head, autoscalerHead] = [auditors.ledger.head, auditors.autoscaler.head];
  const resumedFrom = checkpoint && from.ledger;
  const untold = auditors.ledger.violationCount - auditors.ledger.violations.length;
  const lines = [
    resumedFrom &&
      `going on from the checkpoint at position ${resumedFrom.position}; earlier events are not checked again`,
    ...restores.map(
      ({ position, lostPosition }) =>
        `position ${position}: restored from a backup; events up to position ${lostPosition} of the earlier timeline were seen and lost`,
    ),
    ...violations.map(
      ({ store, position, message }) =>
        `${store === 'ledger' ? '' : `${store} `}position ${position}: ${message}`,
    ),
    untold > 0 && `and ${untold} more`,
    ok ? `ok: ${counted(head.position, 'event')}, head ${head.hash}` : 'the audit failed',
    ok &&
      !source.leftOut &&
      autoscalerHead.position > 0 &&
      `ok: ${counted(autoscalerHead.position, 'autoscaler event')}, head ${autoscalerHead.hash}`,
  ];
  await (flags.json
    ? printJson({ ok, head, autoscalerHead, resumedFrom, restores, violations })
    : print(lines.filter(Boolean).join('\n')));
  if (flags.checkpoint && reached) writeCheckpoint(flags.checkpoint, reached);
}
