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

/** `node-9` comes before `node-10`. */
export function inOrder(tiles: NodeTile[]): NodeTile[] {
  return tiles.sort((a, b) => collator.compare(a.name, b.name));
}
