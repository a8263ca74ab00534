import type { DeviceGrant, ResourceSlice } from '#contracts';
import { type DeviceNode, isTainted, WHOLE_MILLIS } from './device.js';
import type { GpuAttributes } from './gpu.js';
import {
  EMPTY_INVENTORY,
  type Inventory,
  inventoryFrom,
  type Pool,
  poolKey,
  type PublishedSlice,
  resolvePool,
  selectionsOf,
} from './inventory.js';
import { type DeviceUse, refusalOn, DeviceUsage } from './usage.js';

export interface DeviceSource {
  readonly source: string;
  readonly slices: ResourceSlice[];
  readonly version: number;
}

export interface GpuState extends GpuAttributes {
  readonly key: string;
  /** What `--gpu` could still take. */
  readonly freeMillis: number;
}

/** Stands for a node's name in the index, for slices that select nodes in some other way. */
const ANY_NODE = '';
const MAX_CACHED_INVENTORIES = 100_000;

function nodesOf(published: readonly PublishedSlice[]): Set<string> {
  return new Set(published.flatMap(({ slice }) => selectionsOf(slice).map((it) => it.nodeName ?? ANY_NODE)));
}

function sameLabels(a: DeviceNode['labels'], b: DeviceNode['labels']): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}

/**
 * Which devices exist and how much of each is held: the device part of the cluster's state. Pools are indexed
 * by node, so that a node's inventory costs only its own pools and the shared ones.
 */
export class DeviceState {
  private readonly bySource = new Map<string, DeviceSource>();
  private readonly pools = new Map<string, { readonly published: PublishedSlice[]; resolved?: Pool }>();
  private readonly poolsByNode = new Map<string, readonly string[]>();
  private readonly inventories = new Map<string, { labels: DeviceNode['labels']; inventory: Inventory }>();
  private readonly usage = new DeviceUsage();

  /** Replaces what `source` published; no slices withdraws it. `version` is the ledger position. */
  publish(source: string, slices: ResourceSlice[], version: number): void {
    const before = this.bySource.get(source)?.slices ?? [];
    if (JSON.stringify(before) === JSON.stringify(slices)) return;
    if (slices.length > 0) this.bySource.set(source, { source, slices, version });
    else this.bySource.delete(source);
    for (const key of new Set([...before, ...slices].map(poolKey)))
      this.replacePool(key, [
        ...(this.pools.get(key)?.published ?? []).filter((it) => it.source !== source),
        ...slices.filter((slice) => poolKey(slice) === key).map((slice) => ({ source, version, slice })),
      ]);
  }

  /** The same devices, with none held. What is published is shared, so publish nothing through these. */
  unused(): DeviceState {
    return Object.assign(new DeviceState(), this, { usage: new DeviceUsage() });
  }

  /** A copy of what a new node may reach beside its own devices, with none held. */
  unusedShared(): DeviceState {
    const shared = new DeviceState();
    for (const { source, slices, version } of this.sources())
      if (slices.some(({ spec }) => !spec.nodeName)) shared.publish(source, slices, version);
    return shared;
  }

  /** Whether some device is not bound to one node, so that work on one node can free it for another. */
  get hasShared(): boolean {
    return this.poolsByNode.has(ANY_NODE);
  }

  /** Publishing these into an empty state, then taking the live grants, rebuilds this one. */
  sources(): Iterable<DeviceSource> {
    return this.bySource.values();
  }

  /** What `source` has published, if anything. */
  source(source: string): DeviceSource | undefined {
    return this.bySource.get(source);
  }

  inventoryOf(node: DeviceNode): Inventory {
    const cached = this.inventories.get(node.name);
    const shared = this.poolsByNode.get(ANY_NODE);
    if (cached && (!shared || sameLabels(cached.labels, node.labels))) return cached.inventory;
    const own = this.poolsByNode.get(node.name);
    if (!own && !shared) return EMPTY_INVENTORY;
    // The node's own pools come first, which keeps shared devices for nodes that have no other.
    const keys = new Set([...(own ?? []), ...(shared ?? [])]);
    const pools = [...keys].flatMap((key) => this.resolve(key));
    const inventory = inventoryFrom(node, pools);
    if (this.inventories.size >= MAX_CACHED_INVENTORIES) this.inventories.clear();
    this.inventories.set(node.name, { labels: node.labels, inventory });
    return inventory;
  }

  /** Changes whenever the devices that the node can reach do. It is a fingerprint, and does not ascend. */
  versionFor(node: DeviceNode): number {
    return this.inventoryOf(node).version;
  }

  /** Whether every device that the node reaches is held, and only work on that node can free one. */
  allDevicesHeld(node: DeviceNode): boolean {
    if (this.hasShared) return false;
    return this.inventoryOf(node).devices.every(({ key }) => this.usage.of(key).millis > 0);
  }

  useOf(key: string): DeviceUse {
    return this.usage.of(key);
  }

  /** Why these grants cannot be taken on the node, on top of what is held and `alsoTaken`. */
  refusal(
    node: DeviceNode,
    grants: readonly DeviceGrant[],
    alsoTaken: readonly DeviceGrant[] = [],
  ): string | undefined {
    if (grants.length === 0) return undefined;
    return refusalOn(this.inventoryOf(node), new DeviceUsage(this.usage).add(alsoTaken), grants);
  }

  take(grants: readonly DeviceGrant[]): void {
    this.usage.add(grants);
  }

  release(grants: readonly DeviceGrant[]): void {
    this.usage.add(grants, -1);
  }

  gpusOn(node: DeviceNode): GpuState[] {
    const gpus: GpuState[] = [];
    for (const device of this.inventoryOf(node).devices) {
      const { key, gpu } = device;
      if (!gpu) continue;
      const use = this.usage.of(key);
      const freeMillis = use.sharers > 0 || isTainted(device) ? 0 : Math.max(0, WHOLE_MILLIS - use.millis);
      gpus.push({ key, index: gpu.index, model: gpu.model, memoryBytes: gpu.memoryBytes, freeMillis });
    }
    return gpus;
  }

  private resolve(key: string): Pool[] {
    const entry = this.pools.get(key);
    if (!entry) return [];
    entry.resolved ??= resolvePool(key, entry.published);
    return [entry.resolved];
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
