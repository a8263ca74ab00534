import { GPU_DRIVER, type JobInput } from '#contracts';

export const gpuClaims = (count?: number): JobInput['claims'] => [
  { name: 'c', devices: { requests: [{ name: 'r', exactly: { deviceClassName: GPU_DRIVER, count } }] } },
];

/** One of each kind that the planner serves in a way of its own. */
export const MIXED_DEMANDS: JobInput[] = [
  { cpu: 1, memory: '1Gi' },
  { cpu: 3 },
  { cpu: 2, selector: 'zone=a' },
  { cpu: 1, gpu: 0.5 },
  { cpu: 1, gpu: 2 },
  { cpu: 1, claims: gpuClaims() },
];
