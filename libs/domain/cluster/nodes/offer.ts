import { type DeviceGrant, hardwareOf, type NodeOffer } from '#contracts';
import { deviceKey } from '../../devices/index.js';
import { covers } from '../../fit/index.js';
import { checkSize, reject } from '../decision.js';
import type { Node } from '../entities.js';

export const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

export function checkOffer(node: string, offer: NodeOffer): void {
  checkSize('the offer', offer);
  const foreign = offer.slices?.find(({ spec }) => spec.nodeName !== node);
  if (foreign)
    reject(
      'invalid',
      `slice ${foreign.metadata.name}: spec.nodeName must be ${node}; apply shared devices with berth apply`,
    );
}

interface OfferedDevice extends ReturnType<typeof hardwareOf> {
  key: string;
  driver: string;
}

function devicesOf({ slices = [] }: NodeOffer): OfferedDevice[] {
  return slices.flatMap(({ spec: { driver, pool, devices = [] } }) =>
    devices.map((spec) => ({
      key: deviceKey({ driver, pool: pool.name, device: spec.name }),
      driver,
      ...hardwareOf(spec),
    })),
  );
}

/** Whether a device that is new in the offer could be the held one under another name, or overlap it. */
function isOfferedAnew(grant: DeviceGrant, before: OfferedDevice[], after: OfferedDevice[]): boolean {
  const key = deviceKey(grant);
  const held = before.find((device) => device.key === key);
  const uuid = grant.gpuUuid ?? held?.uuid;
  const added = after.filter(
    (device) =>
      device.driver === grant.driver &&
      device.key !== key &&
      !before.some((old) => old.key === device.key && old.uuid === device.uuid),
  );
  if (uuid === undefined) return !!held && added.length > 0 && !after.some((device) => device.key === key);
  const overlapping = [uuid, held?.parentUuid ?? uuid];
  return added.some((device) => device.parentUuid === uuid || overlapping.includes(device.uuid ?? ''));
}

/**
 * Whether what the node holds may stay under what the worker now offers. A held device may leave the offer and come
 * back, since its use is kept by its name. Only under another name could it be handed out a second time.
 */
export function stillHolds(node: Node, offer: NodeOffer): boolean {
  if (!covers(offer.resources, node.used)) return false;
  if (same(offer.slices, node.offer.slices)) return true;
  const [before, after] = [devicesOf(node.offer), devicesOf(offer)];
  const running = [...node.attempts].filter(({ released }) => !released);
  const holders = [...node.bundles, ...running.map(({ placed }) => placed)];
  return !holders.some(({ devices }) => devices?.some((grant) => isOfferedAnew(grant, before, after)));
}
