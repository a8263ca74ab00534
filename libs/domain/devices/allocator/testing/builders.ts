import { DRA_API_VERSION, type DeviceSpec, type NamedClaim, type ResourceSlice } from '#contracts';
import type { DeviceCase } from '../case.js';

export const DRIVER = 'd.example.com';

export const times = <T>(count: number, make: (at: number) => T): T[] =>
  Array.from({ length: count }, (_, at) => make(at));

export const where = (expression: string): { selectors: { cel: { expression: string } }[] } => ({
  selectors: [{ cel: { expression: expression.replaceAll('@', `device.attributes["${DRIVER}"]`) } }],
});

export function sliceOf(
  devices: Omit<DeviceSpec, 'name'>[],
  sharedCounters?: ResourceSlice['spec']['sharedCounters'],
  { driver = DRIVER, node = 'n', generation = 0 } = {},
): ResourceSlice {
  return {
    apiVersion: DRA_API_VERSION,
    kind: 'ResourceSlice',
    metadata: { name: `slice-${node}` },
    spec: {
      driver,
      nodeName: node,
      pool: { name: node, generation, resourceSliceCount: 1 },
      devices: devices.map((device, at) => ({ name: `d${at}`, ...device })),
      sharedCounters,
    },
  };
}

/** A case on node `n`, with one class, `any`, and claims named `c0`, `c1` and so on. */
export function caseOf(slice: ResourceSlice, claims: NamedClaim['devices'][]): DeviceCase {
  const object = (kind: string, name: string, spec: object): object => ({
    apiVersion: DRA_API_VERSION,
    kind,
    metadata: { name },
    spec,
  });
  return {
    name: 'case',
    node: 'n',
    classes: [object('DeviceClass', 'any', {})],
    slices: [slice],
    claims: claims.map((devices, at) => object('ResourceClaim', `c${at}`, { devices })),
  };
}
