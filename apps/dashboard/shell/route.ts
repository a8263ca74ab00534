import { useCallback } from 'react';
import { Store, useStore } from '../live/store.js';

/** The address is `#/section/name?parameters`. It holds all that is needed to show the same view again. */
export interface Route {
  section: string;
  name?: string;
  parameters: URLSearchParams;
}

/** An empty or absent one is left out of the address. */
export type Parameters = Record<string, string | number | undefined>;

function readRoute(): Route {
  const [path = '', query] = location.hash.split('?');
  const [, section = '', name] = path.split('/');
  // A parser of queries decodes as `decodeURIComponent` does, but bears a stray percent sign.
  const decoded = new URLSearchParams(`name=${name ?? ''}`).get('name');
  return { section, name: decoded || undefined, parameters: new URLSearchParams(query) };
}

export const route = new Store(readRoute());
/** Counts navigations. Each one starts its page afresh. */
export const visits = new Store(0);

addEventListener('hashchange', () => {
  route.set(readRoute());
  visits.set(visits.value + 1);
});

/** Changes the address without a new entry in the browser's history. */
export function replaceAddress(hash: string): void {
  history.replaceState(null, '', hash);
  route.set(readRoute());
}

export function hrefOf(path: string, parameters: Parameters = {}): string {
  const query = new URLSearchParams();
  for (const [key, value = ''] of Object.entries(parameters)) if (value !== '') query.set(key, String(value));
  return query.size > 0 ? `#/${path}?${query}` : `#/${path}`;
}

/** The present address with some parameters changed. */
export function hrefWith(changes: Parameters): string {
  const path = location.hash.split('?')[0]?.slice('#/'.length) ?? '';
  return hrefOf(path, { ...Object.fromEntries(route.value.parameters), ...changes });
}

export function setParameters(changes: Parameters): void {
  replaceAddress(hrefWith(changes));
}

/** State that is kept in the address, so that it outlasts Back and a reload, and can be shared. */
export function useParameter(key: string): [string, (value: string) => void] {
  const value = useStore(route).parameters.get(key) ?? '';
  return [value, useCallback((next: string) => setParameters({ [key]: next }), [key])];
}

/** The position that the page shows, unless it shows the present. */
export function useAt(): number | undefined {
  const [at] = useParameter('at');
  return /^[1-9]\d{0,14}$/.test(at) ? Number(at) : undefined;
}

/** Like `hrefOf`, for a link that stays at the moment which the page shows. */
export function useHref(path: string, parameters?: Parameters): string {
  return hrefOf(path, { at: useAt(), ...parameters });
}
