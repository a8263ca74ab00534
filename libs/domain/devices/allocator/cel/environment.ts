import { Environment } from '@marcbachmann/cel-js';
import { amountOf, type DeviceAttribute, qualifiedName } from '#contracts';
import type { Device } from '../../device.js';
import { LIST_FUNCTIONS } from './lists.js';
import { registerMacros } from './macros.js';
import { STRING_FUNCTIONS } from './strings.js';
import { equal, Quantity, Semver, semver, VALUE_FUNCTIONS } from './values.js';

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

for (const [name, ctor] of Object.entries({ Quantity, Semver })) {
  type Ordered = Quantity & Semver;
  cel
    .registerType(name, ctor)
    .registerOperator(`${name} == ${name}`, (a: Ordered, b: Ordered) => a.compare(b) === 0)
    .registerFunction(`${name}.compareTo(${name}): int`, (a: Ordered, b: Ordered) => BigInt(a.compare(b)))
    .registerFunction(`${name}.isLessThan(${name}): bool`, (a: Ordered, b: Ordered) => a.compare(b) < 0)
    .registerFunction(`${name}.isGreaterThan(${name}): bool`, (a: Ordered, b: Ordered) => a.compare(b) > 0);
}
cel
  .registerType('Device', { ctor: CelDevice, fields: DEVICE_FIELDS })
  .registerOperator('optional<A> == optional<A>', equal)
  .registerVariable('device', 'Device');
for (const [signature, run] of Object.entries({ ...VALUE_FUNCTIONS, ...STRING_FUNCTIONS, ...LIST_FUNCTIONS }))
  cel.registerFunction(signature, run);
registerMacros(cel);
