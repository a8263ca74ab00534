import type { JobInput } from '#contracts';

const MIB = 2 ** 20;

/** The mean of `ownSizeAt`. Ten fill the cores of a node of the benchmarks, and most of its memory. */
export const ONE_SIZE = { cpu: 1, memory: 6144 * MIB };

/** From 0.25 to 1.75 cores and from 1 to 11 GiB, evenly spread and never the same twice. */
export function ownSizeAt(index: number): Pick<JobInput, 'cpu' | 'memory'> {
  const [cpu, memory] = [(index * Math.SQRT2) % 1, (index * Math.PI) % 1];
  return { cpu: Math.round(250 + 1500 * cpu) / 1000, memory: Math.round((1024 + 10_240 * memory) * MIB) };
}
