// gcs answers for any position of the ledger without replaying the whole cluster. The map and the lists come from the
// outline, which the history index has with every change. A job, a node or a group comes from an excerpt.
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { parseEvent, type Load, type NodeTile } from '#contracts';
import { Excerpt, reject, tileOf, timeOf, type Cluster, type Focus, type Outline } from '#domain/cluster';
import type { OutlineLog } from '../history/outline-log.js';
import { byTileName } from '../overview.js';
import { Pacer } from '../pacer.js';
import type { Term } from '../term.js';
import { StepFinder } from './step-finder.js';

/** Below the time after which a client takes a server for stalled. */
const INDEX_WITHIN_MS = 1500;
const QUEUED_EXCERPTS = 200;

/** A position, with the time of its event. */
export interface Moment {
  position: number;
  atMs: number;
}

interface PastMap {
  tiles: NodeTile[];
  load: Load;
}

/** What it has read is remembered, so its term drops it when nobody has asked for a while. */
export class Past {
  private readonly finder: StepFinder;
  private readonly inTurn = pLimit(1);
  /** By the section's end. */
  private readonly logs = new LRUCache<number, Promise<OutlineLog>>({ max: 4 });
  /** One page asks several questions about one position. */
  private readonly outlines = new LRUCache<number, Promise<Outline>>({ max: 2 });
  private readonly maps = new LRUCache<number, Promise<PastMap>>({ max: 2 });

  constructor(private readonly term: Term) {
    this.finder = new StepFinder(term);
  }

  /** The position must be committed. */
  async momentAt(position: number): Promise<Moment> {
    const [entry] = await this.term.pages.entriesAfter(position - 1, 1);
    return { position, atMs: entry ? timeOf(parseEvent(entry)) : 0 };
  }

  /** The position before the first event that is later than the time, as `berth audit` takes it. */
  async positionAt(atMs: number, head: number): Promise<number> {
    const { pages, history } = this.term;
    await this.reach(head);
    let position = Math.min(await history.indexer.positionBy(atMs), head);
    while (position < head)
      for (const entry of await pages.entriesAfter(position, head - position)) {
        if (timeOf(parseEvent(entry)) > atMs) return position;
        position = entry.position;
      }
    return position;
  }

  async outlineAt(position: number): Promise<Outline> {
    const { indexer } = this.term.history;
    await this.reach(position);
    return remembered(this.outlines, position, async () => {
      const end = Math.ceil(position / indexer.sectionEvents) * indexer.sectionEvents;
      const log =
        position > indexer.open.start.position
          ? indexer.open.outline
          : await remembered(this.logs, end, () => indexer.readOutline(end));
      return log.at(position, this.pacer());
    });
  }

  /** By name. */
  mapAt(position: number): Promise<PastMap> {
    return remembered(this.maps, position, async () => {
      const { nodes, load } = await this.outlineAt(position);
      return { tiles: Array.from(nodes, ([name, use]) => tileOf(name, use)).sort(byTileName), load };
    });
  }

  /** Only what is in the focus is in it. */
  excerptAt(position: number, focus: Focus): Promise<Cluster> {
    const { finder, inTurn, term } = this;
    if (inTurn.pendingCount >= QUEUED_EXCERPTS)
      reject('busy', 'too many questions about the past are queued; try again soon');
    return inTurn(async () => {
      await this.reach(position);
      const excerpt = new Excerpt(focus, (node) => term.cluster.nodes.get(node)?.offer);
      const [start, pacer] = [await finder.startFor(position), this.pacer()];
      for (;;) {
        const building = excerpt.build(await finder.stepsOf(excerpt.names, start, position, pacer), position);
        const cluster = await pacer.finish(building);
        if (cluster) return cluster;
      }
    });
  }

  private async reach(position: number): Promise<void> {
    const { clock } = this.term.ports.host;
    const { indexer } = this.term.history;
    const endMs = clock.elapsedMs() + INDEX_WITHIN_MS;
    if (!(await indexer.reach(position, () => clock.elapsedMs() > endMs)))
      reject(
        'busy',
        `gcs is indexing the ledger, and has reached position ${indexer.cursor.position} of ${position}`,
      );
  }

  private pacer(): Pacer {
    return new Pacer(this.term.ports.host.clock);
  }
}

/** A failure is not remembered. */
function remembered<T>(cache: LRUCache<number, Promise<T>>, key: number, make: () => Promise<T>): Promise<T> {
  const known = cache.get(key);
  if (known) return known;
  const made = make();
  cache.set(key, made);
  made.catch(() => cache.delete(key));
  return made;
}
