import { amountIn, type Amounts as ByResource } from '../cluster/index.js';
import type { Amounts } from './outcome.js';

/** The resources that an outcome reports on, so many times over. */
export function totalOf(amounts: ByResource, times = 1): Amounts {
  return {
    cpuMillis: times * amountIn(amounts, 'cpu'),
    memoryBytes: times * amountIn(amounts, 'memory'),
    gpuMillis: times * amountIn(amounts, 'gpu'),
  };
}
