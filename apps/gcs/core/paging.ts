import { LIMITS } from '#contracts';

const jsonBytes = (item: unknown): number => Buffer.byteLength(JSON.stringify(item));

/** The first items that fit one page; at least one. */
export function fitPage<T>(items: T[], bytesOf: (item: T) => number = jsonBytes): T[] {
  let bytes = 0;
  for (const [index, item] of items.entries()) {
    bytes += bytesOf(item);
    if (bytes > LIMITS.pageBytes) return items.slice(0, Math.max(index, 1));
  }
  return items;
}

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
  for (const item of items) {
    if (found.length >= count) break;
    if (passes(item)) found.push(item);
  }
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
  const sorted = names.flatMap((name) => entries.get(name) ?? []);
  return first(sorted, count, passes);
}
