import {
  counted,
  type DeviceGrant,
  type ExactDeviceRequest,
  formatAmount,
  type GpuRequest,
  MAX_DEVICES_PER_CLAIM,
  type NamedClaim,
} from '#contracts';
import { type Device, isTainted, WHOLE_MILLIS } from '../device.js';
import { selects } from './cel/selector.js';
import { gpuGrant, gpusFor, gpuShortage } from './gpu-request.js';
import { type AvailableDevice, type DeviceProblem, grantOf, subrequestsOf } from './problem.js';
import { consumedCapacity, ResourceEncoder } from './resources.js';
import { type Consumption, type DeviceCandidate, fitsIn, Numbering, type Request } from './search/model.js';
import type { StepCounter } from './limits.js';

/** Bounds the memory of one search. */
const MAX_CANDIDATES = 250_000;

/** The allocation cannot be decided, as when a selector fails. Other subrequests are not tried. */
export class AllocationError extends Error {}

/** The ways to meet one request of a claim, best first: its `firstAvailable` list, or a list of one. */
export interface PrioritizedList {
  /** The position of its claim; absent for the GPU request. */
  readonly claim?: number;
  readonly subrequests: readonly Subrequest[];
}

export interface Subrequest {
  readonly label: string;
  readonly request: Request;
  readonly grant: (device: Device) => DeviceGrant;
  /** Why it fails even with the node to itself. */
  readonly shortage: () => string;
  /** Free devices on which a selector fails: an error, once the search has to look at one. */
  readonly selectorFailure?: { readonly message: string; readonly candidates: DeviceCandidate[] };
  /** For `All` under constraints, its devices before the first that is taken. They must not break one. */
  readonly leadingDevices?: { readonly unconstrained: Request; readonly constrained: Request };
}

/** A subrequest as it was written. */
interface Source {
  readonly claim: NamedClaim;
  readonly claimIndex: number;
  /** `request` or `request/subrequest`. */
  readonly name: string;
  readonly spec: ExactDeviceRequest;
}

/** Translates claims into the requests and resources of the search. */
export class RequestEncoder {
  readonly resources: ResourceEncoder;
  private readonly constraints = new Numbering<string>();
  private readonly values = new Numbering<string>();

  constructor(
    private readonly problem: DeviceProblem,
    private readonly steps: StepCounter,
  ) {
    this.resources = new ResourceEncoder(problem);
  }

  /** Every request of every claim in order, then the GPU request. */
  encode(): PrioritizedList[] {
    const { claims, gpu } = this.problem;
    const lists: PrioritizedList[] = [];
    let candidates = 0;
    for (const [claimIndex, claim] of claims.entries()) {
      let least = 0;
      for (const listed of claim.devices.requests ?? []) {
        const subrequests = subrequestsOf(listed).map((it) =>
          this.subrequest(lists.length, { claim, claimIndex, ...it }),
        );
        lists.push({ claim: claimIndex, subrequests });
        least += Math.min(...subrequests.map(({ request }) => request.count));
        for (const { request } of subrequests) candidates += request.candidates.length;
        if (candidates > MAX_CANDIDATES)
          throw new AllocationError(
            `the claims match more than ${MAX_CANDIDATES} pairs of a request and a device`,
          );
      }
      if (least > MAX_DEVICES_PER_CLAIM)
        throw new AllocationError(
          `claim ${claim.name} needs ${least} devices, and a claim can have at most ${MAX_DEVICES_PER_CLAIM}`,
        );
    }
    if (gpu) lists.push({ subrequests: [this.gpuSubrequest(lists.length, gpu)] });
    return lists;
  }

  private gpuSubrequest(id: number, gpu: GpuRequest): Subrequest {
    const candidates = gpusFor(this.problem, gpu)
      .map((available) => this.resources.exclusive(available, gpu.shareMillis))
      .filter((candidate) => fitsIn(this.resources.left, candidate));
    return {
      label: 'the GPU request',
      request: { id, count: gpu.count, candidates, constraints: [] },
      grant: (device) => gpuGrant(device, gpu),
      shortage: () => `${gpuShortage(this.problem, gpu)}, too few within their shared counters`,
    };
  }

  private subrequest(id: number, source: Source): Subrequest {
    const label = `claim ${source.claim.name}, request ${source.name}`;
    const all = source.spec.allocationMode === 'All';
    const [fault] = this.problem.faults;
    if (all && fault) throw new AllocationError(`${label} asks for all devices, but ${fault}`);
    const { selected, selectorFailure } = this.select(source, label);
    const candidates = selected.map((available) => this.candidate(source, available));
    const count = (all ? selected.length : source.spec.count) || 1;
    const free: Request = {
      id,
      count,
      candidates: candidates.filter((it) => it !== undefined),
      constraints: [],
    };
    const subrequest: Subrequest = {
      label,
      request: this.constrain(source, free),
      selectorFailure,
      grant: (device) => grantFor(source, device),
      shortage: () => shortageOf(source, selected, free),
    };
    if (!all || subrequest.request === free || !candidates[0]) return subrequest;
    const leading = candidates.includes(undefined) ? candidates.indexOf(undefined) : candidates.length;
    const unconstrained = { ...free, count: leading, candidates: free.candidates.slice(0, leading) };
    return {
      ...subrequest,
      leadingDevices: { unconstrained, constrained: this.constrain(source, unconstrained) },
    };
  }

  /** The devices that pass the selectors and are large enough, whether or not they are free. */
  private select(
    { claim, spec }: Source,
    label: string,
  ): { selected: AvailableDevice[] } & Pick<Subrequest, 'selectorFailure'> {
    const expressions = [
      ...(this.problem.classes.get(spec.deviceClassName) ?? []),
      ...(spec.selectors ?? []).map(({ cel }) => cel.expression),
    ];
    const selected: AvailableDevice[] = [];
    let selectorFailure: Subrequest['selectorFailure'];
    for (const available of this.problem.devices) {
      const { device, capacityLeft } = available;
      this.steps.add(5 + device.counters.length + (claim.devices.constraints?.length ?? 0));
      const result = selects(expressions, device, this.steps);
      if (result === true && consumedCapacity(device, spec)) selected.push(available);
      if (typeof result === 'boolean') continue;
      const message = `${label}: a selector failed on device ${device.key}: ${result.failure}`;
      if (spec.allocationMode === 'All') throw new AllocationError(message);
      if (!isFree(available, spec)) continue;
      // A device that an earlier request holds is passed over, so looking at one needs it to be free.
      const consumes =
        spec.adminAccess || capacityLeft ? [] : [this.resources.millis(available, WHOLE_MILLIS)];
      selectorFailure ??= { message, candidates: [] };
      selectorFailure.candidates.push({ ...this.resources.access(available), consumes });
    }
    return { selected, selectorFailure };
  }

  /** The device as this request would take it, before constraints; nothing if it cannot. */
  private candidate(
    { claim, claimIndex, spec }: Source,
    available: AvailableDevice,
  ): DeviceCandidate | undefined {
    const { device } = available;
    const amounts = consumedCapacity(device, spec);
    if (!amounts || !isFree(available, spec) || isTainted(device, spec.tolerations)) return undefined;
    const isShared = device.spec.allowMultipleAllocations;
    let candidate: DeviceCandidate;
    if (spec.adminAccess) candidate = this.resources.access(available);
    else if (isShared) candidate = this.resources.shared(available, amounts);
    else candidate = this.resources.exclusive(available);
    if (!fitsIn(this.resources.left, candidate)) return undefined;
    // Admin access takes nothing from other claims, but a claim is never given one device twice.
    if (isShared || !claim.devices.requests?.some(({ exactly }) => exactly?.adminAccess)) return candidate;
    return alsoConsuming(candidate, this.resources.unit(`claim ${claimIndex}`, device.key));
  }

  /** The request under the claim's constraints, which exclude devices that lack their attribute. */
  private constrain({ claim, claimIndex, name }: Source, request: Request): Request {
    let { candidates, constraints } = request;
    for (const [at, constraint] of (claim.devices.constraints ?? []).entries()) {
      const { requests = [], matchAttribute, distinctAttribute = '' } = constraint;
      if (requests.length > 0 && !requests.some((it) => it === name || name.startsWith(`${it}/`))) continue;
      const key = `constraint ${claimIndex} ${at}`;
      if (matchAttribute) constraints = [...constraints, this.constraints.of(key)];
      candidates = candidates.flatMap((candidate) => {
        const device = this.problem.devices[candidate.device]?.device;
        const value = device && attributeOf(device, matchAttribute ?? distinctAttribute);
        if (value === undefined) return [];
        if (!matchAttribute) return alsoConsuming(candidate, this.resources.unit(key, value));
        return { ...candidate, values: [...candidate.values, this.values.of(`${matchAttribute} ${value}`)] };
      });
    }
    return candidates === request.candidates ? request : { ...request, candidates, constraints };
  }
}

function alsoConsuming(candidate: DeviceCandidate, consumption: Consumption): DeviceCandidate {
  return { ...candidate, consumes: [...candidate.consumes, consumption] };
}

function isFree({ device, freeMillis, capacityLeft }: AvailableDevice, spec: ExactDeviceRequest): boolean {
  if (spec.adminAccess) return true;
  return device.spec.allowMultipleAllocations ? capacityLeft !== undefined : freeMillis === WHOLE_MILLIS;
}

/** The value with its type, because the number 1 does not match the text "1". */
function attributeOf({ driver, spec: { attributes = {} } }: Device, name: string): string | undefined {
  const short = name.startsWith(`${driver}/`) ? name.slice(driver.length + 1) : name;
  const key = [name, short].find((it) => Object.hasOwn(attributes, it));
  if (key === undefined) return undefined;
  const typed = Object.entries(attributes[key] ?? {}).find(([, value]) => value !== undefined);
  return typed?.join(':');
}

function grantFor({ claim, name, spec }: Source, device: Device): DeviceGrant {
  const grant = grantOf(claim.name, name, device);
  if (spec.adminAccess) return { ...grant, adminAccess: true };
  if (!device.spec.allowMultipleAllocations) return grant;
  const amounts = [...(consumedCapacity(device, spec) ?? [])];
  return { ...grant, consumed: Object.fromEntries(amounts.map(([key, it]) => [key, formatAmount(it)])) };
}

function shortageOf(
  { spec }: Source,
  selected: readonly AvailableDevice[],
  { count, candidates }: Request,
): string {
  const devices = counted(count, 'device');
  const wanted = spec.allocationMode === 'All' ? 'every matching device' : devices;
  const tainted = selected.filter(({ device }) => isTainted(device, spec.tolerations)).length;
  const matching = `${selected.length} matching${tainted ? `, ${tainted} tainted` : ''}`;
  const found = `needs ${wanted} of class ${spec.deviceClassName}: ${matching}, ${candidates.length} free`;
  if (candidates.length < count) return found;
  return `${found}, but not together under its constraints and shared counters`;
}
