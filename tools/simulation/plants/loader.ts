import type { InitializeHook, LoadHook } from 'node:module';
import type { Plant } from './plants.js';

let plant: Plant;

export const initialize: InitializeHook<Plant> = (data) => {
  plant = data;
};

export const load: LoadHook = async (url, context, nextLoad) => {
  const loaded = await nextLoad(url, context);
  if (!url.endsWith(`/${plant.module}`)) return loaded;
  const source = new TextDecoder().decode(loaded.source as Uint8Array);
  if (!source.includes(plant.find)) throw new Error(`${plant.module} no longer has "${plant.find}"`);
  return { ...loaded, source: source.replace(plant.find, plant.put) };
};
