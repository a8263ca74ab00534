import type { Resources } from '#contracts';
import { remainder, type Vacancy } from './vacancy.js';

/** What a hold keeps from other work on one node. */
export interface Held {
  readonly resources: Resources;
  readonly tasks: number;
  /** By GPU index. */
  readonly gpuMillis: ReadonlyMap<number, number>;
  /** Claims are served only when the work is placed, so until then they hold every device of the node. */
  readonly devices: boolean;
}

/** What `before` had and `after` no longer has. */
export function heldBetween(before: Vacancy, after: Vacancy, devices: boolean): Held {
  const taken = before.gpus.map(
    ({ index, freeMillis }, at) => [index, freeMillis - (after.gpus[at]?.freeMillis ?? 0)] as const,
  );
  return {
    resources: remainder(before.free, after.free),
    tasks: before.freeTasks - after.freeTasks,
    gpuMillis: new Map(taken.filter(([, millis]) => millis > 0)),
    devices,
  };
}

export function withoutHeld(vacancy: Vacancy, held: Held): Vacancy {
  return {
    ...vacancy,
    free: remainder(vacancy.free, held.resources),
    freeTasks: vacancy.freeTasks - held.tasks,
    // A search for claims cannot be told to avoid the held GPUs.
    inventory: held.devices || held.gpuMillis.size > 0 ? 0 : vacancy.inventory,
    gpus: vacancy.gpus.map((gpu) => ({
      ...gpu,
      freeMillis: held.devices ? 0 : Math.max(0, gpu.freeMillis - (held.gpuMillis.get(gpu.index) ?? 0)),
    })),
  };
}
