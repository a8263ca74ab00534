import { own, type GpuRequest, type Labels, type SelectorTerm } from '#contracts';
import { isVetoed } from '../admission/index.js';
import { matchesGpu } from '../devices/index.js';
import { claimsDevices, coversCustom, type PendingDemand } from './demands.js';
import type { GpuInfo, NodeInfo, Purpose } from './node-info.js';

/** What `berth why` says of one node, and of several. */
type Wording = readonly [one: string, several: string];

interface Filter {
  readonly cause: string;
  readonly wording: Wording;
  /** What gcs answers to a proposal that fails it. */
  readonly code: string;
  readonly only?: Purpose;
  refuses(node: NodeInfo, demand: PendingDemand): boolean;
}

/** What fits. They are asked in this order, and `berth why` counts each node under the first that refuses. */
const FILTERS = [
  {
    cause: 'label',
    wording: ['wrong label', 'wrong label'],
    code: 'wrong-label',
    refuses: (node, { selector }) => !matchesSelector(node.labels, selector),
  },
  {
    cause: 'draining',
    wording: ['draining', 'draining'],
    code: 'node-draining',
    refuses: (node) => !!node.draining,
  },
  {
    cause: 'quarantined',
    wording: ['quarantined', 'quarantined'],
    code: 'node-quarantined',
    refuses: (node) => !!node.quarantined,
  },
  {
    cause: 'excluded',
    wording: ['ruled out by failures there', 'ruled out by failures there'],
    code: 'node-excluded',
    refuses: (node, { excluded }) => !!excluded?.has(node.name),
  },
  { cause: 'paused', wording: ['paused', 'paused'], code: 'node-paused', refuses: (node) => !!node.paused },
  {
    cause: 'gpu',
    wording: ['lacks GPUs', 'lack GPUs'],
    code: 'devices-taken',
    refuses: (node, { gpu }) => !!gpu && usableGpus(node.gpus, gpu).length < gpu.count,
  },
  {
    cause: 'devices',
    wording: ['cannot allocate the devices', 'cannot allocate the devices'],
    code: 'stale-inventory',
    refuses: (node, demand) => !node.inventory && claimsDevices(demand),
  },
  {
    cause: 'custom',
    wording: ['lacks a custom resource', 'lack a custom resource'],
    code: 'no-room',
    refuses: (node, demand) => !coversCustom(node.free, demand),
  },
  {
    cause: 'cpu',
    wording: ['lacks cpu', 'lack cpu'],
    code: 'no-room',
    refuses: (node, demand) => demand.cpuMillis > node.free.cpuMillis,
  },
  {
    cause: 'memory',
    wording: ['lacks memory', 'lack memory'],
    code: 'no-room',
    refuses: (node, demand) => demand.memoryBytes > node.free.memoryBytes,
  },
  {
    cause: 'task-limit',
    wording: ['at its task limit', 'at their task limit'],
    code: 'task-limit',
    only: 'task',
    refuses: (node) => node.freeTasks <= 0,
  },
  {
    cause: 'withheld',
    wording: ['has this much memory withheld', 'have this much memory withheld'],
    code: 'size-withheld',
    only: 'task',
    refuses: (node, demand) => demand.memoryBytes >= (node.withheldBytes ?? Infinity),
  },
  {
    cause: 'veto',
    wording: ['reports too little free memory', 'report too little free memory'],
    code: 'no-room',
    only: 'task',
    refuses: (node, demand) => isVetoed(node, demand.memoryBytes),
  },
] as const satisfies Filter[];

/** What else can be said of a node, once it has passed the filters. */
const OTHER_VERDICTS = {
  held: ['held for work that has waited longer', 'held for work that has waited longer'],
  'device-error': ['failed to evaluate the device claim', 'failed to evaluate the device claim'],
  searching: ['being searched for devices', 'being searched for devices'],
  'timed-out': ['timed out trying to allocate devices', 'timed out trying to allocate devices'],
  survivor: ['already has a bundle of this group', 'already have a bundle of this group'],
  room: ['has room', 'have room'],
} as const satisfies Record<string, Wording>;

type Refusal = Filter & { readonly cause: (typeof FILTERS)[number]['cause'] };

/** Why a node refuses a demand. */
export type Cause = Refusal['cause'] | Exclude<keyof typeof OTHER_VERDICTS, 'room'>;

/** The first filter that the node fails. Device claims still need a search after this. */
export function failedFilter(node: NodeInfo, demand: PendingDemand, purpose: Purpose): Refusal | undefined {
  for (const filter of FILTERS as readonly Refusal[]) {
    if ((filter.only ?? purpose) === purpose && filter.refuses(node, demand)) return filter;
  }
  return undefined;
}

export function matchesSelector(labels: Readonly<Labels>, selector: readonly SelectorTerm[] = []): boolean {
  return selector.every(({ key, operator, values }) => {
    const value = own(labels, key);
    return (value !== undefined && values.includes(value)) === (operator === 'in');
  });
}

export function usableGpus(gpus: readonly GpuInfo[], request: GpuRequest): GpuInfo[] {
  return gpus.filter((gpu) => gpu.freeMillis >= request.shareMillis && matchesGpu(gpu, request));
}

const WORDINGS = new Map<string, Wording>([
  ...FILTERS.map(({ cause, wording }) => [cause, wording] as const),
  ...Object.entries(OTHER_VERDICTS),
]);

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Such as "12 nodes: 8 lack memory, 3 draining, 1 wrong label". Undefined stands for one that has room. */
export function tally(causes: readonly (Cause | undefined)[], noun: string): string {
  const counts = new Map<string, number>();
  for (const cause of causes) counts.set(cause ?? 'room', (counts.get(cause ?? 'room') ?? 0) + 1);
  const parts = [...counts]
    .sort(([a, ofA], [b, ofB]) => ofB - ofA || a.localeCompare(b, 'en'))
    .map(([cause, count]) => `${count} ${WORDINGS.get(cause)?.[count === 1 ? 0 : 1]}`);
  return parts.length > 0 ? `${counted(causes.length, noun)}: ${parts.join(', ')}` : `no ${noun}s`;
}
