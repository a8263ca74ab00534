// Where in a section the events of each type, and those about each job, node or group, are to be found. It lists
// blocks and not events, so it is small, and a reader must still check each event.
import { entitiesOf, type StoredEvent } from '#contracts';
import { patternOf } from '#domain/cluster';
import type { Pacer } from '../pacer.js';
import { chunksOf } from './parts.js';
import { keyOfCopies } from './rare-events.js';

export const BLOCK_EVENTS = 16;
/** Names are spread over this many parts, so that a search reads little of the others'. */
const NAME_PARTS = 128;

/** An event passes if it meets every condition that is present. */
export interface EventFilter {
  types?: string[];
  /** Any of these. */
  about?: string[];
  projects?: string[];
}

/** A project or a name, and the distances between the blocks that have it. */
type Row = [term: string, gaps: number[]];

/** The terms to look for in some parts; all of them, if absent. */
export interface Search {
  keys: string[];
  terms?: string[];
  /** Of a search by type: for each key, that of the copies which the section may have. */
  copyKeys: string[];
}

/** Below `count`, and the same in every process. */
export function bucketOf(text: string, count: number): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return Math.floor(((Math.imul(hash ^ (hash >>> 15), 0x85ebca6b) >>> 0) / 2 ** 32) * count);
}

const keyOfType = (type: string): string => `type ${type}`;
const keyOfName = (name: string): string => `names ${bucketOf(name, NAME_PARTS)}`;

/** Nothing, for a filter that the postings do not narrow. */
export function searchFor({ types, about, projects }: EventFilter): Search | undefined {
  if (about) return { keys: [...new Set(about.map(keyOfName))], terms: about, copyKeys: [] };
  const distinct = types && [...new Set(types)];
  return distinct && { keys: distinct.map(keyOfType), terms: projects, copyKeys: distinct.map(keyOfCopies) };
}

/** Adds the blocks that a stored part lists for a search. */
export async function findStored(
  chunks: string[],
  { terms }: Search,
  found: Set<number>,
  pacer: Pacer,
): Promise<void> {
  // Picking the rows out of the text costs far less than parsing them all. No name or project has a quote.
  const rows = new RegExp(`\\["(?:${terms ? patternOf(terms).source : '[^"]*"'}),(\\[[\\d,]*\\])\\]`, 'g');
  for (const chunk of chunks)
    await pacer.each(chunk.matchAll(rows), ([, gaps = '[]']) => {
      let block = 0;
      for (const gap of JSON.parse(gaps) as Row[1]) found.add((block += gap));
    });
}

function post(blocksByTerm: Map<string, number[]>, term: string, block: number): void {
  const blocks = blocksByTerm.get(term);
  if (!blocks) blocksByTerm.set(term, [block]);
  else if (blocks.at(-1) !== block) blocks.push(block);
}

/** Those of the section that is still open. */
export class Postings {
  private readonly projectsByType = new Map<string, Map<string, number[]>>();
  private readonly names = new Map<string, number[]>();

  /** `offset` counts the section's events from 0. */
  see(event: StoredEvent, offset: number): void {
    const block = Math.floor(offset / BLOCK_EVENTS);
    let projects = this.projectsByType.get(event.type);
    if (!projects) this.projectsByType.set(event.type, (projects = new Map<string, number[]>()));
    post(projects, (event.data as { project?: string }).project ?? '', block);
    for (const name of entitiesOf(event)) if (name !== undefined) post(this.names, name, block);
  }

  find({ types = [], about, projects }: EventFilter): Set<number> {
    if (about) return new Set(about.flatMap((name) => this.names.get(name) ?? []));
    const found = new Set<number>();
    for (const type of types)
      for (const [project, blocks] of this.projectsByType.get(type) ?? [])
        if (projects?.includes(project) ?? true) for (const block of blocks) found.add(block);
    return found;
  }

  /** The chunks of each part, by its key. */
  async encode(pacer: Pacer): Promise<Map<string, string[]>> {
    const lists = new Map(Array.from(this.projectsByType, ([type, terms]) => [keyOfType(type), terms]));
    await pacer.each(this.names, ([name, blocks]) => {
      const key = keyOfName(name);
      lists.set(key, (lists.get(key) ?? new Map<string, number[]>()).set(name, blocks));
    });
    const parts = new Map<string, string[]>();
    for (const [key, terms] of lists) parts.set(key, await chunksOf(rowsOf(terms), pacer));
    return parts;
  }
}

function* rowsOf(blocksByTerm: Map<string, number[]>): Generator<Row> {
  for (const [term, blocks] of blocksByTerm)
    yield [term, blocks.map((block, at) => block - (blocks[at - 1] ?? 0))];
}
