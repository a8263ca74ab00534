import { reject, type Cluster } from '#domain/cluster';
import type { Call, Handlers } from '../call.js';
import { first, pageOf } from '../paging.js';

const TILES_PER_PAGE = 5000;

const hasTypes = ({ nodeTypes }: Cluster): boolean => nodeTypes.size > 0;

async function askAutoscaler<T>(call: Call, ask: () => Promise<T | undefined>): Promise<T> {
  await call.confirmLead();
  return (await ask()) ?? reject('unavailable', 'no autoscaler answers');
}

/** The cluster as a whole: its load, its storage and its scaling. */
export const clusterHandlers: Handlers<
  'cluster.map' | 'cluster.load' | 'cluster.storage' | 'scale.status' | 'scale.events' | 'nodetype.await'
> = {
  async 'cluster.map'({ after = '' }, call) {
    const { term, moment } = call;
    const { tiles, load } = moment
      ? await term.past().mapAt(moment.position)
      : { tiles: await call.read(() => term.overview.tiles()), load: undefined };
    const found = first(tiles, TILES_PER_PAGE + 1, ({ name }) => name > after);
    const { items, next } = pageOf(found, TILES_PER_PAGE, ({ name }) => name);
    return { tiles: items, load, next };
  },

  async 'cluster.load'(period, call) {
    const { loadHistory, overview } = call.term;
    return { samples: await loadHistory.read(period, await call.read(() => overview.load())) };
  },

  async 'cluster.storage'(_, call) {
    await call.confirmLead();
    return call.term.ports.stored.usage();
  },

  'nodetype.await': ({ waitMs }, call) =>
    call.readWhen('types', waitMs, hasTypes, (cluster) => ({ any: hasTypes(cluster) })),
  'scale.status': (input, call) =>
    askAutoscaler(call, () => call.term.ports.advise('autoscaler.status', input)),
  'scale.events': (input, call) =>
    askAutoscaler(call, () => call.term.ports.advise('autoscaler.events', input)),
};
