// Sums usage a section at a time: from a rollup where one fits the query, and else from the holdings.
//
// A page has the sums of some sections, and its reader adds the pages up, so gcs keeps nothing between them. The
// rows of one section may be too many for a page. They are then split by a hash of their keys, and the section is
// summed again for each of its pages.
import { LIMITS, UsageSums, type Cursor, type Result, type SummedRow, type UsageCursor } from '#contracts';
import { reject } from '#domain/cluster';
import type { Term } from '../term.js';
import { addHoldings, addStored, keyOfBand, overlaps, rollupFor, type Scope } from './bands.js';
import { PAGE_WITHIN_MS } from './find-events.js';
import { Pacer } from '../pacer.js';
import { readAll, readHeaders } from './parts.js';
import { bucketOf } from './postings.js';

/** A page that has less takes a further section, which may have as much again. */
const FULL_BYTES = 0.6 * LIMITS.pageBytes;
const SECTIONS_AT_ONCE = 8;
/** How many sections may be stored while the pages of the open one are being read. */
const MOST_SECTIONS_OF_LAST = 4;

type Page = Omit<Result<'usage.sums'>, 'head'>;

/** The sums of the ledger from one section's start to `end`, or else to the present. */
interface Span {
  sums: UsageSums;
  end?: Cursor;
}

class UsageReader {
  private readonly pacer: Pacer;
  private readonly endMs: number;

  constructor(
    private readonly term: Term,
    private readonly scope: Scope,
    private readonly head: Cursor,
  ) {
    this.pacer = new Pacer(term.ports.host.clock);
    this.endMs = term.ports.host.clock.elapsedMs() + PAGE_WITHIN_MS;
  }

  async page(start: Cursor): Promise<Page> {
    const page = new UsageSums(this.scope.query);
    let next: Cursor | undefined = start;
    for await (const span of this.spans(start.position, SECTIONS_AT_ONCE)) {
      if (span.sums.bytes > FULL_BYTES) {
        if (page.size > 0 || !next) break;
        const pages = Math.ceil(span.sums.bytes / FULL_BYTES);
        return this.partOf(span, next, { page: 0, pages, isLast: !span.end });
      }
      await this.merge(page, span.sums);
      next = span.end;
      if (page.bytes > FULL_BYTES || this.isOver()) break;
    }
    return { rows: await this.rowsOf(page), next };
  }

  async splitPage(start: Cursor, split: NonNullable<UsageCursor['split']>): Promise<Page> {
    const sums = new UsageSums(this.scope.query);
    let sections = 0;
    for await (const span of this.spans(start.position, 1)) {
      if (sections++ > MOST_SECTIONS_OF_LAST)
        reject(
          'incomplete',
          'after: the ledger has grown too far since the page before; ask again from the start',
        );
      await this.merge(sums, span.sums);
      if (!span.end || !split.isLast) return this.partOf({ sums, end: span.end }, start, split);
    }
    return { rows: [], next: { ...start, split } };
  }

  private readonly isOver = (): boolean => this.term.ports.host.clock.elapsedMs() > this.endMs;

  private async partOf(
    { sums, end }: Span,
    start: Cursor,
    split: NonNullable<UsageCursor['split']>,
  ): Promise<Page> {
    const { page, pages } = split;
    const rows = await this.rowsOf(sums, ([values]) => bucketOf(JSON.stringify(values), pages) === page);
    return { rows, next: page + 1 < pages ? { ...start, split: { ...split, page: page + 1 } } : end };
  }

  private async rowsOf(
    sums: UsageSums,
    passes: (row: SummedRow) => boolean = () => true,
  ): Promise<SummedRow[]> {
    const rows: SummedRow[] = [];
    await this.pacer.each(sums.summed(), (row) => passes(row) && rows.push(row));
    return rows;
  }

  private merge(into: UsageSums, sums: UsageSums): Promise<void> {
    return this.pacer.each(sums.summed(), (row) => into.merge(sums.query.by, row));
  }

  /** One for each section. It ends early if the index takes too long to reach the head. */
  private async *spans(start: number, atOnce: number): AsyncGenerator<Span> {
    const { indexer } = this.term.history;
    const { sectionEvents } = indexer;
    for (let position = start; ;) {
      const ends: number[] = [];
      while (ends.length < atOnce && position < indexer.open.start.position)
        ends.push((position += sectionEvents));
      if (ends.length > 0) {
        yield* this.stored(ends);
        continue;
      }
      const isCurrent = await indexer.reach(this.head.position, this.isOver);
      const sums = isCurrent ? await indexer.whileStill(() => this.open(position)) : undefined;
      if (sums) return yield { sums };
      if (position >= indexer.open.start.position) return;
    }
  }

  private async *stored(ends: number[]): AsyncGenerator<Span> {
    const { scope, pacer } = this;
    const { history } = this.term.ports;
    const sections = (await readHeaders(history, ends)).map(({ position, hash, bands }) => ({
      end: { position, hash },
      parts: bands
        .filter((band) => overlaps(band, scope.query))
        .map((band) => ({ band: band.name, rollup: rollupFor(band, scope) })),
    }));
    const read = await readAll(
      history,
      sections.flatMap(({ end: { position }, parts }) =>
        parts.map(({ band, rollup }) => ({ key: keyOfBand(band, rollup), position })),
      ),
    );
    for (const { end, parts } of sections) {
      const sums = new UsageSums(scope.query);
      for (const { rollup } of parts)
        await addStored(sums, { rollup, chunks: read.shift() ?? [] }, scope, pacer);
      yield { sums, end };
    }
  }

  /** The open section and what is still held, unless that section no longer starts at this position. */
  private async open(position: number): Promise<UsageSums | undefined> {
    const { open, tracker } = this.term.history.indexer;
    if (open.start.position !== position) return undefined;
    const sums = new UsageSums(this.scope.query);
    const nowMs = Math.floor(this.term.ports.host.clock.now());
    for (const holdings of [open.holdings, tracker.live(nowMs)])
      await addHoldings(sums, holdings, this.scope, this.pacer);
    return sums;
  }
}

/** `after` must be a cursor of this ledger. */
export function sumUsage(
  term: Term,
  scope: Scope,
  head: Cursor,
  { split, ...start }: UsageCursor,
): Promise<Page> {
  if (
    start.position % term.history.indexer.sectionEvents !== 0 ||
    (start.position > 0 && start.position >= head.position)
  )
    reject('invalid', 'after: must be the `next` of an earlier page');
  const reader = new UsageReader(term, scope, head);
  return split ? reader.splitPage(start, split) : reader.page(start);
}
