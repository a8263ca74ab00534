import type { NodeOffer } from '#contracts';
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

/** Whether what the node holds still fits what the worker now offers. */
export function stillHolds(node: Node, offer: NodeOffer): boolean {
  const holdsDevices =
    [...node.bundles].some(({ devices }) => devices) ||
    [...node.attempts].some(({ placed }) => placed.devices);
  return covers(offer.resources, node.used) && (!holdsDevices || same(offer.slices, node.offer.slices));
}
