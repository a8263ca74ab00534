import type { Handlers } from '../call.js';
import { first, pageOf } from './paging.js';

const TILES_PER_PAGE = 5000;

export const overviewHandlers: Handlers<'cluster.map' | 'cluster.load'> = {
  async 'cluster.map'({ after = '' }, call) {
    const tiles = await call.read(() => call.term.overview.tiles());
    const found = first(tiles, TILES_PER_PAGE + 1, ({ name }) => name > after);
    const { items, next } = pageOf(found, TILES_PER_PAGE, ({ name }) => name);
    return { tiles: items, next };
  },

  'cluster.load': (_, call) => call.read(() => ({ samples: call.term.overview.history() })),
};
