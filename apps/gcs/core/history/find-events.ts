import { entitiesOf, LIMITS, parseEvent, type Cursor, type LedgerEntry } from '#contracts';
import { patternOf } from '#domain/cluster';
import { entryBytes } from '../ledger/event-pages.js';
import type { Term } from '../term.js';
import { Pacer } from '../pacer.js';
import { BLOCK_EVENTS, findStored, searchFor, type EventFilter, type Search } from './postings.js';
import { readCopies } from './rare-events.js';

/** Well within the time after which a client takes a server for stalled. */
export const PAGE_WITHIN_MS = 500;
const MOST_PARTS_AT_ONCE = 64;
const MOST_RANGE_EVENTS = 512;
/** Reading a few blocks that are not wanted costs less than a further query. */
const JOINED_GAP_EVENTS = 5 * BLOCK_EVENTS;
/** Half of the connections that readers share. */
const READS_AT_ONCE = 3;

/** The events after `after`, up to and including `until`. */
interface Range {
  after: number;
  until: number;
  /** All of them that may pass, if the index has copies. */
  copies?: LedgerEntry[];
}

export interface EventSearch {
  filter: EventFilter;
  after: number;
  head: Cursor;
}

/** Tells the events that pass. */
export function checkOf({ types, about, projects }: EventFilter): (entry: LedgerEntry) => boolean {
  if (!projects && !types && !about) return () => true;
  const patterns = [types, about].flatMap((texts) => (texts ? patternOf(texts) : []));
  const names = new Set<string | undefined>(about);
  return (entry) => {
    // Most events fail this look at their text, which costs far less than parsing it.
    if (!patterns.every((pattern) => pattern.test(entry.text))) return false;
    const event = parseEvent(entry);
    const { project } = event.data as { project?: string };
    if (types && !types.includes(event.type)) return false;
    if (about && !entitiesOf(event).some((name) => names.has(name))) return false;
    return !projects || (project !== undefined && projects.includes(project));
  };
}

/** The part of a section's blocks that lies within the bounds. */
function rangesOf(blocks: Set<number>, section: Range, bounds: Range): Range[] {
  const ranges: Range[] = [];
  for (const block of Uint32Array.from(blocks).sort()) {
    const start = section.after + block * BLOCK_EVENTS;
    const after = Math.max(start, bounds.after);
    const until = Math.min(start + BLOCK_EVENTS, section.until, bounds.until);
    if (after >= until) continue;
    const last = ranges.at(-1);
    if (last && after - last.until <= JOINED_GAP_EVENTS && until - last.after <= MOST_RANGE_EVENTS)
      last.until = until;
    else ranges.push({ after, until });
  }
  return ranges;
}

/** Where a stored section has events that may pass, by its parts for the search's keys and then for its copies. */
async function rangesIn(
  section: Range,
  parts: string[][],
  search: Search,
  bounds: Range,
  pacer: Pacer,
): Promise<Range[]> {
  const [postings, copies] = [parts.slice(0, search.keys.length), parts.slice(search.keys.length)];
  if (postings.every((chunks, index) => chunks.length === 0 || copies[index]?.length)) {
    const [after, until] = [Math.max(section.after, bounds.after), Math.min(section.until, bounds.until)];
    const entries = await readCopies(copies.flat(), pacer);
    return [
      { after, until, copies: entries.filter(({ position }) => position > after && position <= until) },
    ];
  }
  const blocks = new Set<number>();
  await findStored(postings.flat(), search, blocks, pacer);
  return rangesOf(blocks, section, bounds);
}

/** Where events may pass the filter, in order, a few sections at a time; and the position that those reach. */
async function* candidates(
  { history: { indexer }, ports }: Term,
  filter: EventFilter,
  search: Search,
  bounds: Range,
  pacer: Pacer,
): AsyncGenerator<{ ranges: Range[]; reached: number }> {
  const { sectionEvents, open } = indexer;
  const sectionAt = (after: number): Range => ({ after, until: after + sectionEvents });
  const storedUntil = Math.min(open.start.position, bounds.until);
  let start = bounds.after - (bounds.after % sectionEvents);
  // A common type fills its page from the first section, and a rare one needs many.
  for (
    let count = 1;
    start < storedUntil;
    count = Math.min(4 * count, MOST_PARTS_AT_ONCE / search.keys.length)
  ) {
    const sections: Range[] = [];
    for (; sections.length < count && start < storedUntil; start += sectionEvents)
      sections.push(sectionAt(start));
    const parts = await ports.history.read(
      sections.flatMap(({ until: position }) =>
        [...search.keys, ...search.copyKeys].map((key) => ({ key, position })),
      ),
    );
    const ranges: Range[] = [];
    const partsOfEach = search.keys.length + search.copyKeys.length;
    for (const section of sections)
      ranges.push(...(await rangesIn(section, parts.splice(0, partsOfEach), search, bounds, pacer)));
    yield { ranges, reached: Math.min(start, bounds.until) };
  }
  const ranges = rangesOf(open.postings.find(filter), sectionAt(open.start.position), bounds);
  yield { ranges, reached: bounds.until };
}

/** A page of the events that pass, found through the index. Nothing, if the index is of no help here. */
export async function findEvents(
  term: Term,
  { filter, after, head }: EventSearch,
): Promise<{ entries: LedgerEntry[]; next: Cursor } | undefined> {
  const { pages, history, ports } = term;
  const { clock } = ports.host;
  const search = searchFor(filter);
  const { cursor } = history.indexer;
  const end = cursor.position < head.position ? cursor : head;
  if (!search || end.position <= after || pages.isRecent(after)) return undefined;

  const pacer = new Pacer(clock);
  const passes = checkOf(filter);
  const endMs = clock.elapsedMs() + PAGE_WITHIN_MS;
  const entries: LedgerEntry[] = [];
  let bytes = 0;
  /** Every event up to here has been looked at or ruled out. */
  let position = after;
  let isFull = false;
  const see = (entry: LedgerEntry): void => {
    if (isFull) return;
    if (passes(entry)) {
      bytes += entryBytes(entry);
      isFull = bytes > LIMITS.pageBytes && entries.length > 0;
      if (isFull) return;
      entries.push(entry);
    }
    position = entry.position;
  };
  const page = async (): Promise<{ entries: LedgerEntry[]; next: Cursor }> => ({
    entries,
    next: position === end.position ? end : await pages.cursorAt(position),
  });

  for await (const { ranges, reached } of candidates(
    term,
    filter,
    search,
    { after, until: end.position },
    pacer,
  )) {
    for (let at = 0; at < ranges.length; at += READS_AT_ONCE) {
      const some = ranges.slice(at, at + READS_AT_ONCE);
      const read = await Promise.all(
        some.map((it) => it.copies ?? pages.entriesAfter(it.after, it.until - it.after)),
      );
      for (const [index, range] of some.entries()) {
        await pacer.each(read[index] ?? [], see);
        if (range.copies && !isFull) position = range.until;
        // Large events can cut a read short.
        if (position < range.until) return page();
      }
      if (clock.elapsedMs() > endMs) return page();
    }
    position = reached;
    if (clock.elapsedMs() > endMs) break;
  }
  return page();
}

/** All that pass after a position and up to a committed one, a page at a time. */
export async function* eventsBetween(
  term: Term,
  filter: EventFilter,
  from: number,
  until: number,
): AsyncGenerator<LedgerEntry[]> {
  if (from >= until) return;
  const head = await term.pages.cursorAt(until);
  for (let after = from; after < until;) {
    const found = await findEvents(term, { filter, after, head });
    const read = found ? [] : await term.pages.entriesAfter(after, until - after);
    yield found?.entries ?? read.filter(checkOf(filter));
    after = found?.next.position ?? after + read.length;
  }
}
