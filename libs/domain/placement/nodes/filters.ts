import type { Demand } from '#contracts';
import { isVetoed } from '../../admission/index.js';
import { isWithheld, matchesSelector } from '../../cluster/index.js';
import type { Cause } from './causes.js';
import { usableGpus } from './gpus.js';
import { customAmount, type Purpose, type Vacancy } from './vacancy.js';

interface Filter {
  readonly cause: Cause;
  readonly only?: Purpose;
  refuses(node: Vacancy, demand: Demand): boolean;
}

/** In the order in which they are asked; `berth why` counts each node under the first that refuses. */
const FILTERS: Filter[] = [
  { cause: 'label', refuses: (node, { selector }) => !matchesSelector(node.labels, selector) },
  { cause: 'draining', refuses: (node) => !!node.draining },
  { cause: 'paused', refuses: (node) => !!node.paused },
  {
    cause: 'gpu',
    refuses: (node, { gpu }) => !!gpu && usableGpus(node.gpus, gpu).length < gpu.count,
  },
  { cause: 'devices', refuses: (node, demand) => !node.inventory && claimsDevices(demand) },
  {
    cause: 'custom',
    refuses: ({ free }, { custom }) =>
      !!custom && Object.entries(custom).some(([name, amount]) => amount > customAmount(free, name)),
  },
  { cause: 'cpu', refuses: (node, demand) => demand.cpuMillis > node.free.cpuMillis },
  { cause: 'memory', refuses: (node, demand) => demand.memoryBytes > node.free.memoryBytes },
  { cause: 'task-limit', only: 'task', refuses: (node) => node.freeTasks <= 0 },
  {
    cause: 'withheld',
    only: 'task',
    refuses: (node, demand) => isWithheld(node, demand.memoryBytes),
  },
  {
    cause: 'veto',
    only: 'task',
    refuses: ({ admitsAny = false, reportedBytes }, { memoryBytes }) =>
      isVetoed({ admitsWhenIdle: admitsAny, idle: admitsAny }, { freeBytes: reportedBytes }, memoryBytes),
  },
];

export function claimsDevices({ claims }: Demand): boolean {
  return !!claims?.some(({ devices }) => devices.requests?.length);
}

/** Why the node cannot take the demand. Device claims still need a search after this. */
export function refusalOf(node: Vacancy, demand: Demand, purpose: Purpose): Cause | undefined {
  for (const { cause, only, refuses } of FILTERS) {
    if ((!only || only === purpose) && refuses(node, demand)) return cause;
  }
  return undefined;
}
