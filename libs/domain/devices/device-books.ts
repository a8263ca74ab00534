import type { DeviceGrant, ResourceSlice } from '#contracts';
import { Catalog, type DeviceSource } from './catalog.js';
import type { DeviceNode, GpuFacts } from './device.js';
import type { Inventory } from './inventory.js';
import { refusalOn } from './refusal.js';
import { isRepelled } from './taints.js';
import { type DeviceUse, Usage, WHOLE_MILLIS } from './usage.js';

export interface GpuState extends GpuFacts {
  readonly key: string;
  /** What the `--gpu` shorthand could still take. */
  readonly freeMillis: number;
}

/** Which devices exist and how much of each is held: the device part of the cluster's state. */
export class DeviceBooks {
  private readonly catalog = new Catalog();
  private readonly usage = new Usage();

  /** Replaces what `source` published; no slices withdraws it. `version` is the ledger position. */
  publish(source: string, slices: ResourceSlice[], version: number): void {
    this.catalog.publish(source, slices, version);
  }

  /** Publishing these into empty books, then taking the live grants, rebuilds these books. */
  sources(): Iterable<DeviceSource> {
    return this.catalog.sources.values();
  }

  /** What `source` has published, if anything. */
  source(source: string): DeviceSource | undefined {
    return this.catalog.sources.get(source);
  }

  inventoryOf(node: DeviceNode): Inventory {
    return this.catalog.inventoryOf(node);
  }

  /** Changes whenever the devices that the node can reach do. It is a fingerprint, and does not ascend. */
  versionFor(node: DeviceNode): number {
    return this.inventoryOf(node).version;
  }

  /** Whether every device that the node reaches is held, and only work on that node can free one. */
  isSpent(node: DeviceNode): boolean {
    return (
      !this.catalog.hasShared &&
      this.inventoryOf(node).devices.every(({ key }) => this.usage.of(key).millis > 0)
    );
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
    return refusalOn(this.inventoryOf(node), new Usage(this.usage).add(alsoTaken), grants);
  }

  take(grants: readonly DeviceGrant[]): void {
    this.usage.add(grants);
  }

  release(grants: readonly DeviceGrant[]): void {
    this.usage.add(grants, -1);
  }

  gpusOn(node: DeviceNode): GpuState[] {
    const gpus: GpuState[] = [];
    for (const { key, gpu, spec } of this.inventoryOf(node).devices) {
      if (!gpu) continue;
      const use = this.usage.of(key);
      const freeMillis = use.sharers > 0 || isRepelled(spec) ? 0 : Math.max(0, WHOLE_MILLIS - use.millis);
      gpus.push({ key, index: gpu.index, model: gpu.model, memoryBytes: gpu.memoryBytes, freeMillis });
    }
    return gpus;
  }
}
