// The flags about nodes, for an SWF log. Its jobs may span any processors, so nodes only add to one pool.
import type { PastNode } from '#domain/whatif';
import { invalidAt } from '../invalid-at.js';
import { nodeFieldsOf } from './node-flag.js';
import { formatCores, MAX_POOL_CORES, poolOf } from './nodes.js';

export interface PoolPart {
  cpuMillis: number;
  pricePerHour: number | undefined;
}

/** All of `cpu=28` or `count=2,cpu=14,price=3` together. */
export function poolPartOf(flag: string, typed: readonly string[]): PoolPart {
  const part: PoolPart = { cpuMillis: 0, pricePerHour: undefined };
  for (const one of typed) {
    const { count = 1, cpu, price, ...rest } = one.includes('=') ? nodeFieldsOf(flag, one) : {};
    if (!cpu || cpu % 1000 !== 0 || Object.keys(rest).length > 0)
      throw invalidAt(flag, 'an SWF log has only whole processors; write cpu=28, or count=2,cpu=14,price=3');
    part.cpuMillis += count * cpu;
    if (price !== undefined) part.pricePerHour = (part.pricePerHour ?? 0) + count * price;
  }
  if (part.cpuMillis > MAX_POOL_CORES * 1000)
    throw invalidAt(flag, `a pool has at most ${MAX_POOL_CORES} processors`);
  return part;
}

/** Processors that are given no price cost as much as those of the pool. */
export function resizedPool({ offer, pricePerHour }: PastNode, added: PoolPart, removed: PoolPart): PastNode {
  const { cpuMillis } = offer.resources;
  const resized = cpuMillis + added.cpuMillis - removed.cpuMillis;
  if (removed.cpuMillis > cpuMillis || resized === 0)
    throw invalidAt('--remove-nodes', `the pool has only ${formatCores(cpuMillis, 'processor')}`);
  if ((pricePerHour ?? added.pricePerHour) === undefined) return poolOf(resized);
  const priceOf = (part: PoolPart): number =>
    part.pricePerHour ?? ((pricePerHour ?? 0) * part.cpuMillis) / cpuMillis;
  return poolOf(resized, Math.max(0, (pricePerHour ?? 0) + priceOf(added) - priceOf(removed)));
}
