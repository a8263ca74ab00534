import { fitPage } from '../ledger/pages.js';

/** `candidates` holds one more than the limit if more exist. */
export function pageOf<T, Key>(
  candidates: T[],
  limit: number,
  keyOf: (item: T) => Key,
): { items: T[]; next?: Key } {
  const items = fitPage(candidates.slice(0, limit));
  const last = items.at(-1);
  return last !== undefined && items.length < candidates.length ? { items, next: keyOf(last) } : { items };
}

/** The first `count` items that pass. */
export function first<T>(items: Iterable<T>, count: number, passes: (item: T) => boolean = () => true): T[] {
  const found: T[] = [];
  for (const item of items) if (passes(item) && found.push(item) >= count) break;
  return found;
}

/** The first `count` entries whose names come after `after`. */
export function byName<T>(
  entries: ReadonlyMap<string, T>,
  after: string | undefined,
  count: number,
  passes: (item: T) => boolean = () => true,
): T[] {
  const names = [...entries.keys()].filter((name) => name > (after ?? '')).sort();
  return first(
    names.flatMap((name) => entries.get(name) ?? []),
    count,
    passes,
  );
}
