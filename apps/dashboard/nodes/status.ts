import type { NodeState, NodeTile } from '#contracts';

export type NodeStatus = NodeState | 'PAUSED' | 'QUARANTINED';
export type Measure = 'busiest' | 'cpu' | 'memory' | 'gpu';

export const STATUSES: NodeStatus[] = ['ALIVE', 'DRAINING', 'PAUSED', 'QUARANTINED', 'DEAD', 'RETIRED'];

export function statusOf({ state, paused, quarantined }: NodeTile): NodeStatus {
  if (state !== 'ALIVE') return state;
  return quarantined ? 'QUARANTINED' : paused ? 'PAUSED' : state;
}

export function percentOf(tile: NodeTile, measure: Measure): number {
  return measure === 'busiest' ? Math.max(tile.cpu, tile.memory, tile.gpu ?? 0) : (tile[measure] ?? 0);
}

const collator = new Intl.Collator('en', { numeric: true });

/** Comparing names so is slow, and they seldom change from one answer to the next. */
let ranks = new Map<string, number>();

/** `node-9` comes before `node-10`. */
export function inOrder(tiles: NodeTile[]): NodeTile[] {
  if (!tiles.every(({ name }) => ranks.has(name))) {
    const names = tiles.map(({ name }) => name).sort(collator.compare);
    ranks = new Map(names.map((name, rank) => [name, rank]));
  }
  const ranked: NodeTile[] = [];
  for (const tile of tiles) ranked[ranks.get(tile.name) ?? 0] = tile;
  return ranked.filter(Boolean);
}
