/** Every reason why a node refuses a demand, worded for one node and for several. */
const WORDS = {
  label: ['wrong label', 'wrong label'],
  draining: ['draining', 'draining'],
  paused: ['paused', 'paused'],
  cpu: ['lacks cpu', 'lack cpu'],
  memory: ['lacks memory', 'lack memory'],
  custom: ['lacks a custom resource', 'lack a custom resource'],
  gpu: ['lacks GPUs', 'lack GPUs'],
  'task-limit': ['at its task limit', 'at their task limit'],
  withheld: ['has this much memory withheld', 'have this much memory withheld'],
  veto: ['reports too little free memory', 'report too little free memory'],
  held: ['held for work that has waited longer', 'held for work that has waited longer'],
  devices: ['cannot allocate the devices', 'cannot allocate the devices'],
  'device-error': ['failed to evaluate the device claim', 'failed to evaluate the device claim'],
  searching: ['being searched for devices', 'being searched for devices'],
  'timed-out': ['timed out trying to allocate devices', 'timed out trying to allocate devices'],
  survivor: ['already has a bundle of this group', 'already have a bundle of this group'],
  room: ['has room', 'have room'],
} as const;

export type Cause = Exclude<keyof typeof WORDS, 'room'>;

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Such as "12 nodes: 8 lack memory, 3 draining, 1 wrong label". Undefined stands for one that has room. */
export function tally(causes: readonly (Cause | undefined)[], noun: string): string {
  const counts = new Map<keyof typeof WORDS, number>();
  for (const cause of causes) counts.set(cause ?? 'room', (counts.get(cause ?? 'room') ?? 0) + 1);
  const parts = [...counts]
    .sort(([a, ofA], [b, ofB]) => ofB - ofA || a.localeCompare(b, 'en'))
    .map(([cause, count]) => `${count} ${WORDS[cause][count === 1 ? 0 : 1]}`);
  return parts.length > 0 ? `${counted(causes.length, noun)}: ${parts.join(', ')}` : `no ${noun}s`;
}
