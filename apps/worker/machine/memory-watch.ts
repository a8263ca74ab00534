import { MemorySampler } from './memory/sampler.js';
import { TreeGauge } from './memory/tree-gauge.js';

/** Samples a process tree where no cgroup limits it. A task that ends before the first sample costs nothing. */
export class MemoryWatch extends MemorySampler {
  /** A limit of 0 only measures. */
  constructor(tree: () => number[], limitBytes: number, exceeded: () => void) {
    super(new TreeGauge(tree), limitBytes, exceeded);
  }
}
