import type { InitializeHook, LoadHook } from 'node:module';
import type { Plant } from './plants.js';

let plant: Plant;

export const initialize: InitializeHook<Plant> = (data) => {
  plant = data;
};

export const load: LoadHook = async (url, context, nextLoad) => {
  const loaded = await nextLoad(url, context);
  const change = plant.find(({ module }) => url.endsWith(`/${module}`));
  if (!change) return loaded;
  const source = new TextDecoder().decode(loaded.source as Uint8Array);
  if (!source.includes(change.find)) throw new Error(`${change.module} no longer has "${change.find}"`);
  return { ...loaded, source: source.replace(change.find, change.put) };
};
