import { amountOf, type DeviceCapacity, type ExactDeviceRequest, qualifiedName } from '#contracts';
import type { Device } from '../device.js';

/** What a request is charged under the capacity's policy, which rounds up; nothing when it is refused. */
function charged({ value, requestPolicy }: DeviceCapacity, asked: bigint | undefined): bigint | undefined {
  if (asked === undefined) return amountOf(requestPolicy?.default ?? value);
  if (requestPolicy?.validValues?.length)
    return requestPolicy.validValues.map(amountOf).find((valid) => valid >= asked);
  const range = requestPolicy?.validRange;
  if (!range) return asked;
  const [min, step] = [amountOf(range.min), range.step === undefined ? 1n : amountOf(range.step)];
  const rounded = asked <= min ? min : min + ((asked - min + step - 1n) / step) * step;
  return range.max !== undefined && rounded > amountOf(range.max) ? undefined : rounded;
}

/** How much of each of the device's capacities the request takes; nothing when the device is too small. */
export function consumption(
  { driver, spec }: Device,
  request: Pick<ExactDeviceRequest, 'capacity'>,
): Map<string, bigint> | undefined {
  const taken = new Map<string, bigint>();
  if (!request.capacity && !spec.allowMultipleAllocations) return taken;
  const asked = new Map<string, bigint>();
  for (const [name, value] of Object.entries(request.capacity?.requests ?? {}))
    asked.set(qualifiedName(driver, name), amountOf(value));
  for (const [name, capacity] of Object.entries(spec.capacity ?? {})) {
    const amount = charged(capacity, asked.get(qualifiedName(driver, name)));
    if (amount === undefined || amount > amountOf(capacity.value)) return undefined;
    asked.delete(qualifiedName(driver, name));
    taken.set(name, amount);
  }
  return asked.size === 0 ? taken : undefined;
}
