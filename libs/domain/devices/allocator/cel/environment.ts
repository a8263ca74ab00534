import { Environment } from '@marcbachmann/cel-js';
import { amountOf, type DeviceAttribute, qualifiedName } from '#contracts';
import type { Device } from '../../device.js';
import { registerLists } from './lists.js';
import { registerMacros } from './macros.js';
import { registerStrings } from './strings.js';
import { equal, Quantity, registerValues, semver } from './values.js';

const EMPTY = new Map<string, never>();

/** Groups values by domain. A domain that the device lacks reads as empty, but is not `in` the map. */
function byDomain<From, To>(
  driver: string,
  entries: Record<string, From> | undefined,
  convert: (from: From) => To,
): Map<string, Map<string, To>> {
  const domains = new Map<string, Map<string, To>>();
  for (const [name, value] of Object.entries(entries ?? {})) {
    const [domain = '', id = ''] = qualifiedName(driver, name).split('/');
    domains.set(domain, (domains.get(domain) ?? new Map<string, To>()).set(id, convert(value)));
  }
  const get = domains.get.bind(domains);
  domains.get = (domain) => get(domain) ?? EMPTY;
  return domains;
}

function valueOf({ int, bool, string, version }: DeviceAttribute): unknown {
  if (version !== undefined) return semver(version);
  return int === undefined ? (bool ?? string) : BigInt(int);
}

/** Kubernetes' `device` variable. */
export class CelDevice {
  readonly driver: string;
  readonly allowMultipleAllocations: boolean;
  readonly attributes: Map<string, Map<string, unknown>>;
  readonly capacity: Map<string, Map<string, Quantity>>;

  constructor({ driver, spec }: Device) {
    this.driver = driver;
    this.allowMultipleAllocations = spec.allowMultipleAllocations ?? false;
    this.attributes = byDomain(driver, spec.attributes, valueOf);
    this.capacity = byDomain(driver, spec.capacity, ({ value }) => new Quantity(amountOf(value)));
  }
}

export const DEVICE_FIELDS = {
  driver: 'string',
  allowMultipleAllocations: 'bool',
  attributes: 'map<string, map<string, dyn>>',
  capacity: 'map<string, map<string, Quantity>>',
};

export const cel = new Environment({
  enableOptionalTypes: true,
  limits: { maxDepth: 500, maxListElements: 10_000, maxMapEntries: 10_000 },
});

registerValues(cel);
cel
  .registerType('Device', { ctor: CelDevice, fields: DEVICE_FIELDS })
  .registerOperator('optional<A> == optional<A>', equal)
  .registerVariable('device', 'Device')
  .registerFunction('int(uint): int', (it: { value: bigint }) => it.value);
for (const register of [registerStrings, registerLists, registerMacros]) register(cel);
