import type { DeviceGrant, Resources } from '#contracts';
import { resourcesOf, type Node } from '../cluster/index.js';

export interface Holder {
  kind: 'attempt' | 'bundle';
  owner: string;
  project: string;
  job?: string;
  task?: number;
  attempt?: string;
  group?: string;
  bundle?: number;
  resources: Resources;
  devices: DeviceGrant[];
}

/** Every bundle and attempt on the node, or those that hold some of one of its GPUs. */
export function holdersOf(node: Node, gpuIndex?: number): Holder[] {
  const bundles = [...node.bundles].map(
    ({ group: { owner, project, name }, index, demand, devices = [] }): Holder => {
      return {
        kind: 'bundle',
        owner,
        project,
        group: name,
        bundle: index,
        resources: resourcesOf(demand),
        devices,
      };
    },
  );
  const attempts = [...node.attempts].map(({ job: { owner }, placed }): Holder => {
    const { project, job, task, attempt, group, bundle, resources, devices = [] } = placed;
    return { kind: 'attempt', owner, project, job, task, attempt, group, bundle, resources, devices };
  });
  return [...bundles, ...attempts].filter(
    ({ devices }) => gpuIndex === undefined || devices.some((grant) => grant.gpuIndex === gpuIndex),
  );
}
