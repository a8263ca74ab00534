import {
  amountOf,
  type Demand,
  type DeviceClass,
  type DeviceGrant,
  type DeviceRequest,
  type ExactDeviceRequest,
  GPU_CLASS,
  GPU_DRIVER,
  type GpuRequest,
  hardwareOf,
  type NamedClaim,
} from '#contracts';
import type { DeviceState } from '../device-state.js';
import { type Device, deviceKey, type DeviceNode, WHOLE_MILLIS } from '../device.js';
import { countersLeft, type DeviceUse, isUsed, DeviceUsage } from '../usage.js';

/** A device and what is left of it. */
export interface AvailableDevice {
  readonly device: Device;
  readonly freeMillis: number;
  /** Someone holds it already, so its shared counters are consumed. */
  readonly inUse: boolean;
  /** Absent unless it can be shared by its capacities. */
  readonly capacityLeft: ReadonlyMap<string, bigint> | undefined;
}

/** Everything that one allocation depends on. It survives structured cloning, so it can go to a thread. */
export interface DeviceProblem {
  readonly devices: readonly AvailableDevice[];
  readonly countersLeft: ReadonlyMap<string, bigint>;
  /** Why pools that the node reaches are unusable. */
  readonly faults: readonly string[];
  /** The selectors of each class that the claims name and that exists. */
  readonly classes: ReadonlyMap<string, readonly string[]>;
  readonly claims: readonly NamedClaim[];
  readonly gpu: GpuRequest | undefined;
  readonly preferGpus: readonly number[];
}

export interface ProblemOptions {
  /** Take from what a bundle holds, less what its attempts use. `alsoTaken` then counts against it too. */
  readonly within?: { readonly held: readonly DeviceGrant[]; readonly inUse: readonly DeviceGrant[] };
  /** GPU indexes for `gpu` to try first. */
  readonly preferGpus?: readonly number[];
  /** Grants of proposals that are not committed yet. */
  readonly alsoTaken?: readonly DeviceGrant[];
}

type Classes = Pick<ReadonlyMap<string, DeviceClass>, 'get'>;

const NONE = new Map<string, never>();

/** `limit` is how much of the device a bundle holds. */
function availabilityOf(device: Device, use: DeviceUse, limit?: DeviceUse): AvailableDevice {
  const shareable = device.spec.allowMultipleAllocations && use.millis === 0 && (!limit || limit.sharers > 0);
  const left = ([name, { value }]: [string, { value: string | number }]): [string, bigint] => {
    const total = limit ? (limit.consumed.get(name) ?? 0n) : amountOf(value);
    return [name, total - (use.consumed.get(name) ?? 0n)];
  };
  return {
    device,
    freeMillis: use.sharers > 0 ? 0 : Math.max(0, (limit?.millis ?? WHOLE_MILLIS) - use.millis),
    inUse: limit !== undefined || isUsed(use),
    capacityLeft: shareable ? new Map(Object.entries(device.spec.capacity ?? {}).map(left)) : undefined,
  };
}

/** An `exactly` request is its own only subrequest. The name is the one that a grant records. */
export function subrequestsOf(request: DeviceRequest): { name: string; spec: ExactDeviceRequest }[] {
  const { name, exactly, firstAvailable = [] } = request;
  if (exactly) return [{ name, spec: exactly }];
  return firstAvailable.map((spec) => ({ name: `${name}/${spec.name}`, spec }));
}

export function grantOf(claim: string, request: string, { driver, pool, spec, gpu }: Device): DeviceGrant {
  const grant: DeviceGrant = { claim, request, driver, pool, device: spec.name };
  if (gpu) grant.gpuIndex = gpu.index;
  const { uuid } = hardwareOf(spec);
  if (uuid) grant.gpuUuid = uuid;
  if (gpu?.model) grant.gpuModel = gpu.model;
  return grant;
}

function classesNamed(claims: readonly NamedClaim[], classes: Classes): DeviceProblem['classes'] {
  const named = new Map<string, string[]>();
  for (const { spec } of claims.flatMap(({ devices }) => devices.requests ?? []).flatMap(subrequestsOf)) {
    const name = spec.deviceClassName;
    const found = classes.get(name) ?? (name === GPU_DRIVER ? GPU_CLASS : undefined);
    if (found) named.set(name, found.spec?.selectors?.map(({ cel }) => cel.expression) ?? []);
  }
  return named;
}

export function deviceProblem(
  state: DeviceState,
  classes: Classes,
  node: DeviceNode,
  { gpu, claims = [] }: Pick<Demand, 'gpu' | 'claims'>,
  { within, preferGpus = [], alsoTaken = [] }: ProblemOptions = {},
): DeviceProblem {
  const inventory = state.inventoryOf(node);
  const used = new DeviceUsage(within ? undefined : { of: (key) => state.useOf(key) });
  used.add(alsoTaken).add(within?.inUse ?? []);
  const held = within && {
    keys: new Set(within.held.map(deviceKey)),
    usage: new DeviceUsage().add(within.held),
  };
  const partitioned = !within && inventory.partitions.length > 0;
  return {
    devices: inventory.devices
      .filter((device) => (claims.length > 0 || device.gpu) && (!held || held.keys.has(device.key)))
      .map((device) => availabilityOf(device, used.of(device.key), held?.usage.of(device.key))),
    countersLeft: partitioned ? countersLeft(inventory, used) : NONE,
    faults: within ? [] : inventory.faults,
    classes: claims.length > 0 ? classesNamed(claims, classes) : NONE,
    claims,
    gpu,
    preferGpus,
  };
}
