import { amountOf, type DeviceCapacity, type ExactDeviceRequest, qualifiedName } from '#contracts';
import { type Device, WHOLE_MILLIS } from '../device.js';
import type { AvailableDevice, DeviceProblem } from './problem.js';
import { type Consumption, type DeviceCandidate, Numbering } from './search/model.js';

/** Turns what is left on a node into the numbered resources of the search, and devices into candidates. */
export class ResourceEncoder {
  readonly left: bigint[] = [];
  private readonly resources = new Numbering<string>();
  private readonly types = new Numbering<string>();
  private readonly devices = new Numbering<AvailableDevice>();

  constructor(private readonly problem: DeviceProblem) {
    this.types.of('devices'); // First, so that its number is `DEVICE_TYPE`.
    for (const available of problem.devices) this.devices.of(available);
  }

  /** Access that consumes nothing. */
  access(available: AvailableDevice): DeviceCandidate {
    return {
      device: this.devices.of(available),
      exclusive: false,
      consumes: [],
      consumesOnce: [],
      values: [],
    };
  }

  /** The device, or thousandths of it. */
  exclusive(available: AvailableDevice, millis = WHOLE_MILLIS): DeviceCandidate {
    const consumes = [this.millis(available, millis), ...this.counters(available)];
    return { ...this.access(available), exclusive: true, consumes };
  }

  /** Some of each capacity of a device that allows multiple allocations. */
  shared(available: AvailableDevice, amounts: ReadonlyMap<string, bigint>): DeviceCandidate {
    const { device, capacityLeft, inUse } = available;
    const consumes = [...amounts]
      .filter(([, amount]) => amount > 0n)
      .map(([name, amount]) =>
        this.consumption(`capacity ${name}`, `${device.key} ${name}`, capacityLeft?.get(name) ?? 0n, amount),
      );
    // The GPU request would take the same GPU by thousandths, and the two ways of sharing do not mix.
    const whole = device.gpu && this.problem.gpu && !inUse ? [this.millis(available, WHOLE_MILLIS)] : [];
    return { ...this.access(available), consumes, consumesOnce: [...whole, ...this.counters(available)] };
  }

  /** Something that only one candidate can have. */
  unit(type: string, name: string): Consumption {
    return this.consumption(type, `${type} ${name}`, 1n, 1n);
  }

  millis({ device, freeMillis }: AvailableDevice, millis: number): Consumption {
    return this.consumption('devices', device.key, BigInt(freeMillis), BigInt(millis));
  }

  /** Counters of one name are a type; a device that consumes it from several sets has a type for each. */
  private counters({ device, inUse }: AvailableDevice): Consumption[] {
    if (inUse) return [];
    const names: string[] = [];
    return device.counters
      .filter(({ amount }) => amount > 0n)
      .map(({ counter, amount }) => {
        const name = counter.slice(counter.lastIndexOf('/'));
        names.push(name);
        const type = `counter ${name} ${names.filter((it) => it === name).length}`;
        return this.consumption(type, counter, this.problem.countersLeft.get(counter) ?? 0n, amount);
      });
  }

  private consumption(type: string, name: string, left: bigint, amount: bigint): Consumption {
    const resource = this.resources.of(name);
    this.left[resource] = left;
    return { resource, type: this.types.of(type), amount };
  }
}

/** What a request consumes under the capacity's policy; nothing when it is refused. */
function roundedUp({ value, requestPolicy }: DeviceCapacity, asked: bigint | undefined): bigint | undefined {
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
export function consumedCapacity(
  { driver, spec }: Device,
  request: ExactDeviceRequest,
): Map<string, bigint> | undefined {
  const taken = new Map<string, bigint>();
  if (!request.capacity && !spec.allowMultipleAllocations) return taken;
  const asked = new Map<string, bigint>();
  for (const [name, value] of Object.entries(request.capacity?.requests ?? {}))
    asked.set(qualifiedName(driver, name), amountOf(value));
  for (const [name, capacity] of Object.entries(spec.capacity ?? {})) {
    const amount = roundedUp(capacity, asked.get(qualifiedName(driver, name)));
    if (amount === undefined || amount > amountOf(capacity.value)) return undefined;
    asked.delete(qualifiedName(driver, name));
    taken.set(name, amount);
  }
  return asked.size === 0 ? taken : undefined;
}
