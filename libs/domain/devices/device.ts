import type { DeviceGrant, DeviceSpec, DeviceTaint, DeviceToleration } from '#contracts';
import type { GpuAttributes } from './gpu.js';

export const WHOLE_MILLIS = 1000;

export interface DeviceNode {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
}

/** What a partition takes from one shared counter while anyone holds it. */
export interface CounterConsumption {
  /** Unique in the cluster. */
  readonly counter: string;
  readonly amount: bigint;
  readonly total: bigint;
}

/** A published device. It is never changed: a republished pool makes new ones, so caches may key on it. */
export interface Device {
  readonly key: string;
  readonly driver: string;
  readonly pool: string;
  readonly spec: DeviceSpec;
  readonly counters: readonly CounterConsumption[];
  readonly gpu: GpuAttributes | undefined;
}

/** Unambiguous, because only the pool's name can hold a slash. */
export function deviceKey(grant: Pick<DeviceGrant, 'driver' | 'pool' | 'device'>): string {
  return `${grant.driver}/${grant.pool}/${grant.device}`;
}

/** For sorting amounts, which cannot be subtracted to a number, and names, whatever the locale. */
export function ascending<Value extends bigint | number | string>(a: Value, b: Value): number {
  if (a < b) return -1;
  return a > b ? 1 : 0;
}

function tolerates({ key, operator, value = '', effect }: DeviceToleration, taint: DeviceTaint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === 'Exists' || value === (taint.value ?? '');
}

/** Whether the device has a taint that these tolerations do not cover. */
export function isTainted({ spec }: Device, tolerations: readonly DeviceToleration[] = []): boolean {
  if (!spec.taints) return false;
  return spec.taints.some(
    (taint) => taint.effect !== 'None' && !tolerations.some((it) => tolerates(it, taint)),
  );
}
