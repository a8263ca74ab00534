import type { ResourceSlice } from '#contracts';
import { type DeviceNode, poolKey } from './device.js';
import { EMPTY_INVENTORY, type Inventory, inventoryFrom } from './inventory.js';
import { type Pool, type PublishedSlice, resolvePool, selectionsOf } from './pool.js';

export interface DeviceSource {
  readonly source: string;
  readonly slices: ResourceSlice[];
  readonly version: number;
}

interface PoolEntry {
  readonly published: readonly PublishedSlice[];
  resolved?: Pool;
}

/** Stands for a node's name in the index, for slices that select nodes in some other way. */
const ANY_NODE = '';
const MAX_CACHED_INVENTORIES = 100_000;

const poolOf = ({ spec }: ResourceSlice): string => poolKey(spec.driver, spec.pool.name);

function nodesOf(published: readonly PublishedSlice[]): Set<string> {
  return new Set(published.flatMap(({ slice }) => selectionsOf(slice).map((it) => it.nodeName ?? ANY_NODE)));
}

/** Every published slice, indexed so that a node's inventory costs its own pools and the shared ones. */
export class Catalog {
  readonly sources = new Map<string, DeviceSource>();
  private readonly pools = new Map<string, PoolEntry>();
  private readonly poolsByNode = new Map<string, readonly string[]>();
  private readonly inventories = new Map<string, { labels: DeviceNode['labels']; inventory: Inventory }>();

  /** Whether some device is not bound to one node. */
  get hasShared(): boolean {
    return this.poolsByNode.has(ANY_NODE);
  }

  publish(source: string, slices: ResourceSlice[], version: number): void {
    const before = this.sources.get(source)?.slices ?? [];
    if (JSON.stringify(before) === JSON.stringify(slices)) return;
    if (slices.length > 0) this.sources.set(source, { source, slices, version });
    else this.sources.delete(source);
    for (const key of new Set([...before, ...slices].map(poolOf)))
      this.replacePool(key, [
        ...(this.pools.get(key)?.published ?? []).filter((it) => it.source !== source),
        ...slices.filter((slice) => poolOf(slice) === key).map((slice) => ({ source, version, slice })),
      ]);
  }

  inventoryOf(node: DeviceNode): Inventory {
    const cached = this.inventories.get(node.name);
    const shared = this.poolsByNode.get(ANY_NODE);
    if (cached && (!shared || sameLabels(cached.labels, node.labels))) return cached.inventory;
    const own = this.poolsByNode.get(node.name);
    if (!own && !shared) return EMPTY_INVENTORY;
    // The node's own pools come first, which keeps shared devices for nodes that have no other.
    const keys = new Set([...(own ?? []), ...(shared ?? [])]);
    const inventory = inventoryFrom(
      node,
      [...keys].flatMap((key) => this.resolve(key)),
    );
    if (this.inventories.size >= MAX_CACHED_INVENTORIES) this.inventories.clear();
    this.inventories.set(node.name, { labels: node.labels, inventory });
    return inventory;
  }

  private resolve(key: string): Pool[] {
    const entry = this.pools.get(key);
    return entry ? [(entry.resolved ??= resolvePool(key, entry.published))] : [];
  }

  private replacePool(key: string, published: PublishedSlice[]): void {
    const reached = nodesOf(published);
    for (const node of new Set([...nodesOf(this.pools.get(key)?.published ?? []), ...reached])) {
      const keys = (this.poolsByNode.get(node) ?? []).filter((other) => other !== key);
      if (reached.has(node)) keys.push(key);
      if (keys.length > 0) this.poolsByNode.set(node, keys.sort());
      else this.poolsByNode.delete(node);
      if (node === ANY_NODE) this.inventories.clear();
      else this.inventories.delete(node);
    }
    if (published.length > 0) this.pools.set(key, { published });
    else this.pools.delete(key);
  }
}

function sameLabels(a: DeviceNode['labels'], b: DeviceNode['labels']): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}
