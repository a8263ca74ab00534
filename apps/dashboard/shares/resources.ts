import { amountsOfQuota, formatBytes, modelOf, type Quota } from '#contracts';
import { formatUnits } from '../parts/format.js';

/** Something that projects share. */
export interface Resource {
  /** As `shares.history` takes it. */
  name: string;
  title: string;
  /** Absent where the quota does not name it. */
  amountIn(quota: Quota | undefined): number | undefined;
  format(amount: number): string;
}

const MOST_SHOWN = 8;
const TITLES = new Map([
  ['gpu', 'GPUs'],
  ['cpu', 'Cores'],
  ['memory', 'Memory'],
]);

const formatMemory = (bytes: number): string => (bytes > 0 ? formatBytes(bytes) : '0');

function resourceOf(name: string): Resource {
  return {
    name,
    title: TITLES.get(name) ?? modelOf(name) ?? name,
    amountIn: (quota) => amountsOfQuota(quota).get(name),
    format: name === 'memory' ? formatMemory : formatUnits,
  };
}

/** Those that the nodes have, with the one that is most often scarce first. An only model of GPU is not told apart. */
export function resourcesOf(capacity: Quota, asked: string): { all: Resource[]; chosen: Resource } {
  const offered = [...amountsOfQuota(capacity).keys()];
  const models = offered.filter(modelOf).sort();
  const custom = offered.filter((name) => !TITLES.has(name) && !modelOf(name)).sort();
  const names = [
    ...(capacity.gpuMillis ? ['gpu'] : []),
    'cpu',
    'memory',
    ...(models.length > 1 ? models : []),
    ...custom,
  ];
  const chosen = asked || (names[0] ?? 'cpu');
  return {
    all: [...new Set([...names.slice(0, MOST_SHOWN), chosen])].map(resourceOf),
    chosen: resourceOf(chosen),
  };
}
