import type { DeviceGrant, DeviceSpec } from '#contracts';

export interface DeviceNode {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
}

export interface GpuFacts {
  readonly index: number;
  readonly model: string;
  readonly memoryBytes?: number | undefined;
}

/** What a partition takes from one shared counter while anyone holds it. */
export interface CounterDraw {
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
  readonly draws: readonly CounterDraw[];
  readonly gpu: GpuFacts | undefined;
}

export function poolKey(driver: string, pool: string): string {
  return `${driver}/${pool}`;
}

/** Unambiguous, because only the pool's name can hold a slash. */
export function deviceKey(grant: Pick<DeviceGrant, 'driver' | 'pool' | 'device'>): string {
  return `${grant.driver}/${grant.pool}/${grant.device}`;
}
