import type { Demand } from '#contracts';
import { failedFilter, type NodeInfo, type Purpose } from '../../fit/index.js';

/** Some nodes on which room was freed. What fitted nowhere before can fit only if one of them suits it. */
export class FreedNodes {
  private readonly names = new Set<string>();
  /** Room only shrinks until more is added, so a question that many owners ask is answered once. */
  private readonly unsuited = new Set<string>();
  private mostCpuMillis = -1;
  private mostMemoryBytes = -1;

  constructor(private readonly nodes: ReadonlyMap<string, NodeInfo>) {}

  get isEmpty(): boolean {
    return this.names.size === 0;
  }

  add(names: Iterable<string>): this {
    for (const name of names) {
      const node = this.nodes.get(name);
      if (!node) continue;
      this.unsuited.clear();
      this.names.add(name);
      this.mostCpuMillis = Math.max(this.mostCpuMillis, node.free.cpuMillis);
      this.mostMemoryBytes = Math.max(this.mostMemoryBytes, node.free.memoryBytes);
    }
    return this;
  }

  /** Whether any of the demands fits on any of them. Sizes are compared first, which spares most the filters. */
  suit(key: string, demands: readonly Demand[], purpose: Purpose): boolean {
    if (this.unsuited.has(key)) return false;
    for (const demand of demands) {
      const { cpuMillis, memoryBytes } = demand;
      if (cpuMillis > this.mostCpuMillis || memoryBytes > this.mostMemoryBytes) continue;
      for (const name of this.names) {
        const node = this.nodes.get(name);
        if (!node || cpuMillis > node.free.cpuMillis || memoryBytes > node.free.memoryBytes) continue;
        if (!failedFilter(node, demand, purpose)) return true;
      }
    }
    this.unsuited.add(key);
    return false;
  }
}
