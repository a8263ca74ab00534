import type { Cursor, Holding, HoldingTerms, LedgerEntry, LedgerEvent } from '#contracts';
import type { Outline } from '#domain/cluster';
import { encodeBands } from './bands.js';
import { OUTLINE, OutlineLog } from './outline-log.js';
import type { Pacer } from '../pacer.js';
import { chunksOf, HEADER, type SectionHeader } from './parts.js';
import { Postings } from './postings.js';
import { RareEvents } from './rare-events.js';

/** How finely a time is turned into a position. */
export const STEP_EVENTS = 1024;

function areEqual(ours: HoldingTerms, theirs: HoldingTerms): boolean {
  for (const field in ours)
    if (ours[field as keyof HoldingTerms] !== theirs[field as keyof HoldingTerms]) return false;
  return true;
}

/** The index of the events since the last stored section. */
export class OpenSection {
  readonly postings = new Postings();
  readonly outline: OutlineLog;
  /** Those that have ended in it. */
  readonly holdings: Holding[] = [];
  /** As in its header. */
  readonly latestMs: number[] = [];
  /** The last few of each job or group. */
  private readonly knownTerms = new Map<string | null, HoldingTerms[]>();
  private readonly rare = new RareEvents();
  private firstMs: number | undefined;
  private lastMs = 0;

  /** It begins after `start`, up to which no event is later than `latestBeforeMs`. */
  constructor(
    readonly start: Cursor,
    readonly latestBeforeMs: number,
    outlineAtStart: Outline,
  ) {
    this.outline = new OutlineLog(start.position, [...outlineAtStart.changes()]);
  }

  see(entry: LedgerEntry, event: LedgerEvent, atMs: number): void {
    const offset = event.position - this.start.position - 1;
    this.postings.see(event, offset);
    this.rare.see(event.type, entry);
    this.latestMs[Math.floor(offset / STEP_EVENTS)] = Math.max(
      atMs,
      this.latestMs.at(-1) ?? this.latestBeforeMs,
    );
    this.firstMs ??= atMs;
    this.lastMs = atMs;
  }

  add(holding: Holding): void {
    const { terms } = holding;
    const known = this.knownTerms.get(terms.job ?? terms.group) ?? [];
    const equal = known.find((other) => areEqual(terms, other));
    if (equal) holding.terms = equal;
    else this.knownTerms.set(terms.job ?? terms.group, [terms, ...known.slice(0, 7)]);
    this.holdings.push(holding);
  }

  /** The chunks of each of its parts, by key. */
  async encode({ position, hash }: Cursor, pacer: Pacer): Promise<Map<string, string[]>> {
    const { bands, parts } = await encodeBands(
      this.holdings,
      Math.abs(this.lastMs - (this.firstMs ?? 0)),
      pacer,
    );
    const header: SectionHeader = { position, hash, latestMs: this.latestMs, bands };
    const copies = await this.rare.encode(position - this.start.position, pacer);
    return new Map([
      ...parts,
      ...copies,
      ...(await this.postings.encode(pacer)),
      [OUTLINE, await chunksOf(this.outline.rows, pacer)],
      [HEADER, [JSON.stringify(header)]],
    ]);
  }
}
