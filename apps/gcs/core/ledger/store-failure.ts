import { BerthError } from '#contracts';
import type { GcsPorts } from '../ports.js';

/** A store did not answer, so the same request may succeed later. Any other error is a fault of gcs. */
export class StoreFailure extends Error {
  override readonly name = 'StoreFailure';
}

function rethrow(cause: unknown): never {
  if (cause instanceof BerthError || cause instanceof TypeError || cause instanceof RangeError) throw cause;
  throw new StoreFailure(cause instanceof Error ? cause.message : String(cause), { cause });
}

function marked<Store extends object>(store: Store): Store {
  return new Proxy(store, {
    get(target, name) {
      const method = Reflect.get(target, name) as (...args: unknown[]) => Promise<unknown>;
      return (...args: unknown[]) => method.apply(target, args).catch(rethrow);
    },
  });
}

/** The same ports, with stores that reject with a `StoreFailure`. */
export function markStoreFailures(ports: GcsPorts): GcsPorts {
  const { store, history, samples, stored, retention } = ports;
  return {
    ...ports,
    store: marked(store),
    history: marked(history),
    samples: marked(samples),
    stored: marked(stored),
    retention: retention && marked(retention),
  };
}
