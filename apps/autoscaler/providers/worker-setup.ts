import type { NodeType, ResourceSlice } from '#contracts';
import { labelsOfType } from '#domain/cluster';
import { slicesOn } from '#domain/scheduling';

export interface WorkerSetup {
  /** For `berth worker`: where to join, as whom, and what to offer. GPUs are left to the machine. */
  args: string[];
  /** The type's other devices as this node's own, for a file that `--devices` names. */
  devices: ResourceSlice[];
}

export function workerSetup(instance: string, type: NodeType, joinUrl: string): WorkerSetup {
  const { cpuMillis, memoryBytes, custom = {} } = type.resources;
  return {
    args: [
      ['--join', joinUrl],
      ['--name', instance],
      ['--cpu', `${cpuMillis}m`],
      ['--memory', String(memoryBytes)],
      ...Object.entries(labelsOfType(type)).map(([key, value]) => ['--label', `${key}=${value}`]),
      ...Object.entries(custom).map(([key, millis]) => ['--resource', `${key}=${millis}m`]),
    ].flat(),
    devices: slicesOn(instance, type.slices ?? []),
  };
}
