import type { StoredChunk } from '#contracts';

type Chunk = Omit<StoredChunk, 'bytes'> & { data: Uint8Array };

export interface Tail {
  /** The cursor to read on from. */
  after: number;
  /** What of a chunk belongs to the last lines, or came after them. */
  partOf(chunk: Chunk): Chunk | undefined;
}

const NEWLINE = 0x0a;
/** Most chunks start a line, so a stream that stays silent for this many pages is not searched further. */
const MAX_SILENT_PAGES = 8;

const keyOf = ({ attempt, stream }: Chunk): string => `${attempt} ${stream}`;

/**
 * Finds where the last lines start, by reading backwards and keeping none of the bytes. Streams are interleaved and a
 * chunk can end inside a line, so each stream has a start of its own: lines are counted by their ends, and a stream
 * is then followed back to the start of its earliest line that counted.
 */
export async function findTail(
  pageBefore: (cursor: number) => Promise<{ chunks: Chunk[] }>,
  lines: number,
  maxBytes = Infinity,
): Promise<Tail> {
  const starts = new Map<string, { cursor: number; skip: number }>();
  /** The streams whose start is still to be found. */
  const open = new Set<string>();
  let [left, last, readBytes, silentPages] = [lines, 0, 0, 0];

  const takeIn = (chunk: Chunk): void => {
    const { cursor, data, offset } = chunk;
    const key = keyOf(chunk);
    let end = data.length;
    if (!starts.has(key) && left > 0 && end > 0) {
      open.add(key);
      left--;
      // Its last byte ends a line, whatever it is.
      end--;
    }
    if (!open.has(key)) return;
    silentPages = 0;
    for (; end > 0 && (end = data.lastIndexOf(NEWLINE, end - 1)) >= 0; left--) {
      if (left > 0) continue;
      if (end + 1 < data.length) starts.set(key, { cursor, skip: end + 1 });
      open.delete(key);
      return;
    }
    starts.set(key, { cursor, skip: 0 });
    if (offset === 0) open.delete(key);
  };

  let before: number | undefined = Number.MAX_SAFE_INTEGER;
  while (before !== undefined) {
    const { chunks }: { chunks: Chunk[] } = await pageBefore(before);
    last ||= chunks.at(-1)?.cursor ?? 0;
    silentPages++;
    for (const chunk of chunks.toReversed()) {
      takeIn(chunk);
      readBytes += chunk.data.length;
    }
    const isFound = left === 0 && (open.size === 0 || silentPages >= MAX_SILENT_PAGES);
    before = isFound || readBytes >= maxBytes ? undefined : chunks[0]?.cursor;
  }

  let after = last;
  for (const { cursor } of starts.values()) after = Math.min(after, cursor - 1);
  return {
    after,
    partOf(chunk) {
      const { cursor, skip } = starts.get(keyOf(chunk)) ?? { cursor: last + 1, skip: 0 };
      if (chunk.cursor !== cursor) return chunk.cursor > cursor ? chunk : undefined;
      const offset = chunk.offset === undefined ? undefined : chunk.offset + skip;
      return { ...chunk, offset, data: chunk.data.subarray(skip) };
    },
  };
}
