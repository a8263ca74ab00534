import { LRUCache } from 'lru-cache';
import { BerthError, fileKeys, NO_BYTES } from '#contracts';
import type { FileStore } from './file-store.js';
import { NEWLINE, type ParameterLayout } from './parameter-layout.js';

const CACHED_PARTS = 64;
const CACHED_LAYOUTS = 100;
/** A digest names the same bytes for ever, so this only gives back the memory. */
const CACHE = { ttl: 30_000, ttlAutopurge: true, ignoreFetchAbort: true };

interface Part {
  data: Uint8Array;
  /** Where each of its newlines is. */
  ends: Uint32Array;
}

function pruned(): BerthError {
  return new BerthError('parameters-pruned', "the cluster no longer has this sweep's parameters");
}

/** Reads single rows of sweeps. A row is shorter than a part, so it costs one part or two, whatever the table's size. */
export class ParameterStore {
  private readonly layouts = new LRUCache<string, ParameterLayout>({
    ...CACHE,
    max: CACHED_LAYOUTS,
    fetchMethod: (digest) => this.files.layoutOf(fileKeys.parameters(digest)),
  });
  private readonly parts = new LRUCache<string, Part, { digest: string; part: number }>({
    ...CACHE,
    max: CACHED_PARTS,
    fetchMethod: (_key, _stale, { context }) => this.load(context.digest, context.part),
  });

  constructor(private readonly files: Pick<FileStore, 'read' | 'layoutOf'>) {}

  async layout(digest: string): Promise<ParameterLayout> {
    const layout = await this.layouts.fetch(digest);
    if (!layout) throw pruned();
    return layout;
  }

  /** The row's line, with its newline. It is what follows newline number `index`, as the columns come first. */
  async line(digest: string, index: number): Promise<Uint8Array> {
    const { rows, linesBefore } = await this.layout(digest);
    if (index >= rows)
      throw new BerthError('invalid', `indexes: the sweep's last row is ${rows - 1}, so it has no ${index}`);
    const place = linesBefore.findLastIndex((lines) => lines <= index);
    const { data, ends } = await this.part(digest, place);
    const [before = 0, end] = ends.subarray(index - (linesBefore[place] ?? 0));
    if (end !== undefined) return data.subarray(before + 1, end + 1);
    const next = await this.part(digest, place + 1);
    return Buffer.concat([data.subarray(before + 1), next.data.subarray(0, (next.ends[0] ?? 0) + 1)]);
  }

  private async part(digest: string, part: number): Promise<Part> {
    const found = await this.parts.fetch(`${digest}/${part}`, { context: { digest, part } });
    if (!found) throw pruned();
    return found;
  }

  private async load(digest: string, part: number): Promise<Part | undefined> {
    const { data = NO_BYTES } = (await this.files.read(fileKeys.parameters(digest), part)) ?? {};
    const ends: number[] = [];
    for (let at = 0; at < data.length; at++) if (data[at] === NEWLINE) ends.push(at);
    return data.length > 0 ? { data, ends: Uint32Array.from(ends) } : undefined;
  }
}
