// One of each kind of work that can wait in a full cluster, for the benchmarks of `why`.
import { GPU_DRIVER, type Input, type JobInput } from '#contracts';

export const NODES = 10_000;
export const TASKS_PER_NODE = 10;

type GroupInput = Input<'group.create'>;

const bundles = (count: number, sizes = 1): GroupInput['bundles'] =>
  Array.from({ length: count }, (_, at) => ({ cpu: 1 + (at % sizes), memory: '1Gi' }));

/** It is placed before the cluster fills. */
export const HOSTING_GROUP: GroupInput = { name: 'host', bundles: bundles(1000) };

const ONE_GPU = {
  name: 'gpu',
  devices: { requests: [{ name: 'gpu', exactly: { deviceClassName: GPU_DRIVER } }] },
};

export const WAITING_JOBS: Record<string, Partial<JobInput>> = {
  array: { cpu: 2, array: 100_000, timeout: '1h' },
  gang: { cpu: TASKS_PER_NODE, gang: 64 },
  'wide-gang': { cpu: 4, gang: 4096, timeout: '1h' },
  'spread-gang': { cpu: 1, gang: 4096, strategy: 'STRICT_SPREAD' },
  'too-large': { cpu: 2 * TASKS_PER_NODE },
  claim: { cpu: 1, claims: [ONE_GPU] },
  'in-group': { cpu: 1, group: HOSTING_GROUP.name, array: 2000, timeout: '1h' },
};

export const WAITING_GROUPS: GroupInput[] = [
  { name: 'mixed-group', bundles: bundles(64, 8) },
  { name: 'spread-group', bundles: bundles(1000, 4), strategy: 'STRICT_SPREAD' },
];
