import {
  type DeviceGrant,
  type ExactDeviceRequest,
  formatAmount,
  type GpuRequest,
  type NamedClaim,
} from '#contracts';
import { isRepelled } from '../taints.js';
import { WHOLE_MILLIS } from '../usage.js';
import { consumption } from './capacity.js';
import { selects } from './cel/selector.js';
import { grantOf } from './grants.js';
import type { DeviceProblem, Stock } from './problem.js';
import { affordable, type Need, type Offer } from './search/model.js';
import { gpuGrant, gpusFor, gpuShortage } from './shorthand.js';
import type { Meter } from './stop.js';
import { attributeOf, type Supplies } from './supplies.js';

/** The allocation cannot be decided, as when a selector fails. Other alternatives are not tried. */
export class AllocationError extends Error {}

/** One way to satisfy a request: the request itself, or one of its `firstAvailable` list. */
export interface Option {
  readonly label: string;
  readonly need: Need;
  readonly grant: (stock: Stock) => DeviceGrant;
  /** Why it fails even with the node to itself. */
  readonly shortage: () => string;
  /** Free devices on which a selector fails: an error, once the search has to look at one. */
  readonly failure?: { readonly message: string; readonly offers: readonly Offer[] };
  /** For `All` under constraints, its leading free devices with and without them. Breaking one is an error. */
  readonly forced?: { readonly loose: Need; readonly strict: Need };
}

export interface Setting {
  readonly problem: DeviceProblem;
  readonly supplies: Supplies;
  readonly meter: Meter;
}

export interface Asked {
  readonly id: number;
  readonly claim: NamedClaim;
  readonly claimIndex: number;
  /** `request` or `request/subrequest`. */
  readonly name: string;
  readonly request: ExactDeviceRequest;
}

export function shorthandOption({ problem, supplies }: Setting, id: number, gpu: GpuRequest): Option {
  const offers = gpusFor(problem, gpu)
    .map((stock) => supplies.whole(stock, gpu.shareMillis))
    .filter((offer) => affordable(supplies.left, offer));
  return {
    label: 'the GPU request',
    need: { id, count: gpu.count, offers, matches: [] },
    grant: ({ device }) => gpuGrant(device, gpu),
    shortage: () => `${gpuShortage(problem, gpu)}, too few within their shared counters`,
  };
}

function isAvailable({ device, freeMillis, capacityLeft }: Stock, request: ExactDeviceRequest): boolean {
  if (request.adminAccess) return true;
  return device.spec.allowMultipleAllocations ? capacityLeft !== undefined : freeMillis === WHOLE_MILLIS;
}

/** The device as this request would take it, before constraints; nothing if it cannot. */
function offerOf(
  { supplies }: Setting,
  { claim, claimIndex, request }: Asked,
  stock: Stock,
): Offer | undefined {
  const { spec, key } = stock.device;
  const amounts = consumption(stock.device, request);
  if (!amounts || !isAvailable(stock, request) || isRepelled(spec, request.tolerations)) return undefined;
  const shared = spec.allowMultipleAllocations;
  const taking = (): Offer => (shared ? supplies.share(stock, amounts) : supplies.whole(stock));
  const offer = request.adminAccess ? supplies.free(stock) : taking();
  if (!affordable(supplies.left, offer)) return undefined;
  // Admin access takes nothing from other claims, but a claim is never given one device twice.
  if (shared || !claim.devices.requests?.some(({ exactly }) => exactly?.adminAccess)) return offer;
  return { ...offer, draws: [...offer.draws, supplies.unit(`claim ${claimIndex}`, key)] };
}

/** The need under the claim's constraints, which exclude devices that lack their attribute. */
function constrained({ problem, supplies }: Setting, { claim, claimIndex, name }: Asked, need: Need): Need {
  let { offers, matches } = need;
  for (const [at, constraint] of (claim.devices.constraints ?? []).entries()) {
    const { requests = [], matchAttribute, distinctAttribute = '' } = constraint;
    if (requests.length > 0 && !requests.some((it) => it === name || name.startsWith(`${it}/`))) continue;
    const tag = `constraint ${claimIndex} ${at}`;
    if (matchAttribute) matches = [...matches, supplies.tags.of(tag)];
    offers = offers.flatMap((offer) => {
      const stock = problem.stocks[offer.device];
      const value = stock && attributeOf(stock.device, matchAttribute ?? distinctAttribute);
      if (value === undefined) return [];
      return matchAttribute
        ? { ...offer, values: [...offer.values, supplies.tags.of(`${matchAttribute} ${value}`)] }
        : { ...offer, draws: [...offer.draws, supplies.unit(tag, value)] };
    });
  }
  return offers === need.offers ? need : { ...need, offers, matches };
}

function grantFor({ claim, name, request }: Asked, { device }: Stock): DeviceGrant {
  const grant = grantOf(claim.name, name, device);
  if (request.adminAccess) return { ...grant, adminAccess: true };
  if (!device.spec.allowMultipleAllocations) return grant;
  const consumed = [...(consumption(device, request) ?? [])].map(
    ([key, it]) => [key, formatAmount(it)] as const,
  );
  return { ...grant, consumed: Object.fromEntries(consumed) };
}

function shortageOf({ request }: Asked, selected: readonly Stock[], loose: Need): string {
  const wanted =
    request.allocationMode === 'All'
      ? 'every matching device'
      : `${loose.count} device${loose.count > 1 ? 's' : ''}`;
  const tainted = selected.filter(({ device }) => isRepelled(device.spec, request.tolerations)).length;
  const found = `needs ${wanted} of class ${request.deviceClassName}: ${selected.length} matching${tainted ? `, ${tainted} tainted` : ''}, ${loose.offers.length} free`;
  return loose.offers.length < loose.count
    ? found
    : `${found}, but not together under its constraints and shared counters`;
}

export function optionOf(setting: Setting, asked: Asked): Option {
  const { problem, supplies, meter } = setting;
  const { id, claim, name, request } = asked;
  const label = `claim ${claim.name}, request ${name}`;
  const all = request.allocationMode === 'All';
  if (all && problem.faults.length > 0)
    throw new AllocationError(`${label} asks for all devices, but ${problem.faults[0]}`);
  const expressions = [
    ...(problem.classes.get(request.deviceClassName) ?? []),
    ...(request.selectors ?? []).map(({ cel }) => cel.expression),
  ];
  const selected: Stock[] = [];
  let failure: { message: string; offers: Offer[] } | undefined;
  for (const stock of problem.stocks) {
    meter.spend(5 + stock.device.draws.length + (claim.devices.constraints?.length ?? 0));
    const verdict = selects(expressions, stock.device, meter);
    if (verdict === true && consumption(stock.device, request)) selected.push(stock);
    if (typeof verdict === 'boolean') continue;
    const message = `${label}: a selector failed on device ${stock.device.key}: ${verdict.failure}`;
    if (all) throw new AllocationError(message);
    if (!isAvailable(stock, request)) continue;
    // A device that an earlier request holds is passed over, so looking at one needs it to be free.
    const taken = request.adminAccess || stock.capacityLeft ? [] : supplies.whole(stock).draws.slice(0, 1);
    (failure ??= { message, offers: [] }).offers.push({ ...supplies.free(stock), draws: taken });
  }
  const offers = selected.map((stock) => offerOf(setting, asked, stock));
  const count = (all ? selected.length : request.count) || 1;
  const loose: Need = { id, count, offers: offers.filter((it) => it !== undefined), matches: [] };
  const need = constrained(setting, asked, loose);
  const option = {
    label,
    need,
    failure,
    grant: (stock: Stock) => grantFor(asked, stock),
    shortage: () => shortageOf(asked, selected, loose),
  };
  if (!all || need === loose) return option;
  const leading = offers.includes(undefined) ? offers.indexOf(undefined) : offers.length;
  const head = { ...loose, count: leading, offers: loose.offers.slice(0, leading) };
  return leading > 0
    ? { ...option, forced: { loose: head, strict: constrained(setting, asked, head) } }
    : option;
}
