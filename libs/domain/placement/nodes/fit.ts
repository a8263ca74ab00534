import type { Demand, DeviceGrant } from '#contracts';
import type { Cause } from './causes.js';
import { refusalOf } from './filters.js';
import { pickGpus } from './gpus.js';
import type { Purpose, Spot, Vacancy } from './vacancy.js';

/** Names the devices behind a demand, and keeps count of those that a trial has taken. */
export interface DeviceChooser {
  /** `gpus` are the indexes that the placement score would like for `demand.gpu`. */
  choose(node: Vacancy, demand: Demand, gpus: readonly number[]): DeviceGrant[] | Cause;
  take(grants: readonly DeviceGrant[]): void;
  release(grants: readonly DeviceGrant[]): void;
}

export interface FitRules {
  readonly purpose: Purpose;
  /** Without one, GPUs are picked by index and claims fit wherever there is an inventory. */
  readonly devices?: DeviceChooser | undefined;
  /** The part of a node that no hold keeps from this work. */
  readonly unheld?: ((vacancy: Vacancy) => Vacancy) | undefined;
}

/** Where on the node the demand would go, or why it cannot. */
export function fitOn(
  vacancy: Vacancy,
  demand: Demand,
  { purpose, devices, unheld }: FitRules,
  preferredGpus?: readonly number[],
): Spot | Cause {
  const cause = refusalOf(vacancy, demand, purpose);
  if (cause) return cause;
  const usable = unheld?.(vacancy) ?? vacancy;
  if (usable !== vacancy && refusalOf(usable, demand, purpose)) return 'held';
  const gpus = demand.gpu ? pickGpus(usable.gpus, demand.gpu, preferredGpus) : [];
  if (!devices || !(demand.gpu || demand.claims)) return { node: vacancy.node, gpus };
  const grants = devices.choose(vacancy, demand, gpus);
  return typeof grants === 'string' ? grants : { node: vacancy.node, gpus, devices: grants };
}
