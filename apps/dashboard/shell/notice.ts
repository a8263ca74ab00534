import { Store } from '../live/store.js';

/** What the visitor must be told, whatever page is open. It stays until it is dismissed. */
export const notice = new Store<string | undefined>(undefined);
