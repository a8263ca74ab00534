import { anonymousBytes, liveProcess, residentBytes, withOwnAddressSpace } from './address-spaces.js';
import type { MemoryGauge } from './sampler.js';
import { SharedMemory } from './shared-memory.js';

/** Measures a task through /proc. */
export class TreeGauge implements MemoryGauge {
  private readonly shared = new SharedMemory();

  constructor(private readonly tree: () => number[]) {}

  async read(roughBelowBytes: number): Promise<number | undefined> {
    const processes = withOwnAddressSpace(this.tree().flatMap((pid) => liveProcess(pid) ?? []));
    if (processes.length === 0) return undefined;
    const { bytes: sharedBytes } = await this.shared.measure(processes);
    const atMostBytes = processes.reduce((sum, each) => sum + residentBytes(each), sharedBytes);
    return atMostBytes <= roughBelowBytes ? atMostBytes : sharedBytes + (await anonymousBytes(processes));
  }
}
