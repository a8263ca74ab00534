// The entry as it would be under other terms.
import { type Entry, newRequestClass } from '../queue/entry.js';

export function withoutExclusions(entry: Entry): Entry {
  const { pending, requestClass } = entry;
  if (!requestClass.distinct.some((demand) => 'excluded' in demand)) return entry;
  const demands = pending.request.demands.map((demand) => ({ ...demand, excluded: undefined }));
  const request = { ...pending.request, demands };
  return { ...entry, requestClass: newRequestClass(requestClass.key, { ...pending, request }) };
}

export function runningFor(entry: Entry, runMs: number): Entry {
  return { ...entry, pending: { ...entry.pending, runMs } };
}
