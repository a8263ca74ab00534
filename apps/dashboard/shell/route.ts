import { useEffect, useState } from 'react';
import { Store } from '../live/store.js';

/** Browsers limit how often a page may rewrite its address. */
const SAVE_AFTER_MS = 150;

/** Counts navigations. Each one starts its page afresh. */
export const visits = new Store(0);
addEventListener('hashchange', () => visits.set(visits.value + 1));

/** The address is `#/section/name?parameters`. */
export function currentRoute(): { section: string; name?: string; parameters: URLSearchParams } {
  const [path = '', query] = location.hash.split('?');
  const [, section = '', name] = path.split('/');
  return { section, name: name || undefined, parameters: new URLSearchParams(query) };
}

function save(key: string, value: string): void {
  const { parameters } = currentRoute();
  if (value) parameters.set(key, value);
  else parameters.delete(key);
  const path = location.hash.split('?')[0] || '#/';
  history.replaceState(null, '', parameters.size > 0 ? `${path}?${parameters}` : path);
}

/** State that is kept in the address, so that it outlasts Back and can be shared. */
export function useParameter(key: string): [string, (value: string) => void] {
  const [value, setValue] = useState(() => currentRoute().parameters.get(key) ?? '');
  useEffect(() => {
    const timer = setTimeout(() => save(key, value), SAVE_AFTER_MS);
    return () => clearTimeout(timer);
  }, [key, value]);
  return [value, setValue];
}
