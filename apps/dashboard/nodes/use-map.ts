import type { UseQueryResult } from '@tanstack/react-query';
import type { Load, NodeTile } from '#contracts';
import { useLive } from '../live/connection.js';
import { useAt } from '../shell/route.js';
import { inOrder } from './status.js';

/** Every node, at the moment that the page shows. Only the past comes with its totals. */
export function useMap(): UseQueryResult<{ tiles: NodeTile[]; load?: Load }> {
  const at = useAt();
  return useLive(['cluster.map', at], async (client, signal) => {
    const pages: NodeTile[][] = [];
    for (let after: string | undefined; ;) {
      const { tiles, load, next } = await client.query('cluster.map', { after, at }, { signal });
      pages.push(tiles);
      if (next === undefined) return { tiles: inOrder(pages.flat()), load };
      after = next;
    }
  });
}
