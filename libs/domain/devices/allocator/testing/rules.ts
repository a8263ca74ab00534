import {
  amountOf,
  type DeviceSpec,
  type ExactDeviceRequest,
  type NamedClaim,
  type ResourceSlice,
} from '#contracts';

/** Kubernetes' rules for a finished allocation, written apart from the allocator so as to check it. */
export interface World {
  readonly node: string;
  readonly slices: readonly ResourceSlice[];
  readonly allocated: readonly Place[];
  readonly claims: readonly NamedClaim[];
  readonly selects: (request: ExactDeviceRequest, device: Listed) => boolean;
}

interface Place {
  readonly driver: string;
  readonly pool: string;
  readonly device: string;
}

export interface Result extends Place {
  readonly claim: string;
  readonly request: string;
}

export interface Listed extends Place {
  readonly spec: DeviceSpec;
}

type Use = Result & { readonly listed: Listed; readonly asked: ExactDeviceRequest };

const same = (a: Place, b: Place): boolean =>
  a.driver === b.driver && a.pool === b.pool && a.device === b.device;

function poolOf({ slices }: World, driver: string, pool: string): ResourceSlice['spec'][] {
  const all = slices.map(({ spec }) => spec).filter((it) => it.driver === driver && it.pool.name === pool);
  return all.filter((it) => all.every((other) => other.pool.generation <= it.pool.generation));
}

const listings = new WeakMap<World, Listed[]>();

export function listedOn(world: World): Listed[] {
  const listed = listings.get(world) ?? list(world);
  listings.set(world, listed);
  return listed;
}

function list(world: World): Listed[] {
  return world.slices.flatMap(({ spec: slice }) => {
    const pool = poolOf(world, slice.driver, slice.pool.name);
    const usable = pool.includes(slice) && pool.length === slice.pool.resourceSliceCount;
    if (!usable || !(slice.allNodes ?? slice.nodeName === world.node)) return [];
    return (slice.devices ?? []).map((spec) => ({
      driver: slice.driver,
      pool: slice.pool.name,
      device: spec.name,
      spec,
    }));
  });
}

export function subrequestsOf(claim: NamedClaim): [string, ExactDeviceRequest][][] {
  return (claim.devices.requests ?? []).map(({ name, exactly, firstAvailable = [] }) =>
    exactly ? [[name, exactly]] : firstAvailable.map((it) => [`${name}/${it.name}`, it]),
  );
}

function charge({ listed, asked }: Use, name: string): number {
  const { value = 0, requestPolicy: policy } = listed.spec.capacity?.[name] ?? {};
  const size = (it: string | number): number => Number(amountOf(it));
  const wanted = asked.capacity?.requests?.[name];
  if (wanted === undefined) return size(policy?.default ?? value);
  if (policy?.validValues)
    return Math.min(...policy.validValues.map(size).filter((it) => it >= size(wanted)));
  if (!policy?.validRange) return size(wanted);
  const { min, max, step } = policy.validRange;
  const above = Math.max(0, size(wanted) - size(min));
  const rounded = size(min) + (step ? Math.ceil(above / size(step)) * size(step) : above);
  return max && rounded > size(max) ? Infinity : rounded;
}

function deviceFault(world: World, uses: readonly Use[], use: Use): string | undefined {
  const { listed, asked } = use;
  if (!world.selects(asked, listed)) return 'is not selected';
  for (const { key, value = '', effect } of listed.spec.taints ?? []) {
    const tolerated = asked.tolerations?.some(
      (it) =>
        (it.key || key) === key &&
        (it.effect || effect) === effect &&
        (it.operator === 'Exists' || (it.value ?? '') === value),
    );
    if (effect !== 'None' && !tolerated) return 'is tainted';
  }
  const others = uses.filter((it) => it !== use && it.listed === listed);
  const rivals = asked.adminAccess ? [] : others.filter((it) => !it.asked.adminAccess);
  const mine = others.filter((it) => it.claim === use.claim);
  if (!asked.adminAccess && world.allocated.some((it) => same(it, use))) return 'is held';
  if (mine.some((it) => it.request === use.request)) return 'is given twice';
  if (!listed.spec.allowMultipleAllocations && rivals.length + mine.length > 0) return 'is given twice';
  const short = Object.keys({ ...listed.spec.capacity, ...asked.capacity?.requests }).find(
    (name) =>
      [use, ...rivals].reduce((sum, it) => sum + charge(it, name), 0) >
      Number(amountOf(listed.spec.capacity?.[name]?.value ?? -1)),
  );
  return short && `lacks ${short}`;
}

function overdraws(world: World, held: readonly Listed[], { driver, pool, spec }: Listed): boolean {
  return (spec.consumesCounters ?? []).some(({ counterSet, counters }) => {
    const set = poolOf(world, driver, pool)
      .flatMap((it) => it.sharedCounters ?? [])
      .find(({ name }) => name === counterSet);
    const draws = held
      .filter((it) => it.driver === driver && it.pool === pool)
      .flatMap((it) => it.spec.consumesCounters?.filter((draw) => draw.counterSet === counterSet) ?? []);
    return Object.keys(counters).some(
      (name) =>
        draws.reduce((sum, it) => sum + amountOf(it.counters[name]?.value ?? 0), 0n) >
        amountOf(set?.counters[name]?.value ?? 0),
    );
  });
}

function breaksConstraint({ devices }: NamedClaim, uses: readonly Use[]): boolean {
  return (devices.constraints ?? []).some(({ requests = [], matchAttribute, distinctAttribute }) => {
    const values = uses
      .filter(({ request }) => !requests.length || requests.some((it) => `${request}/`.startsWith(`${it}/`)))
      .map(({ driver, listed }) => {
        const wanted = matchAttribute ?? distinctAttribute;
        const named = ([name]: [string, unknown]): boolean =>
          name === wanted || `${driver}/${name}` === wanted;
        return JSON.stringify(Object.entries(listed.spec.attributes ?? {}).find(named)?.[1]) ?? '';
      });
    const distinct = new Set(values).size;
    return values.includes('') || (matchAttribute ? distinct > 1 : distinct < values.length);
  });
}

/** The first rule that these results break. Requests that have no result yet break none. */
export function brokenRule(world: World, results: readonly Result[]): string | undefined {
  const devices = listedOn(world);
  const uses: Use[] = [];
  for (const result of results) {
    const claim = world.claims.find(({ name }) => name === result.claim);
    const [name, sub] = result.request.split('/');
    const request = claim?.devices.requests?.find((it) => it.name === name);
    const asked = sub ? request?.firstAvailable?.find((it) => it.name === sub) : request?.exactly;
    const listed = devices.find((it) => same(it, result));
    if (!asked || !listed) return `${result.device} or ${result.request} does not exist`;
    const { driver, pool, device } = listed;
    uses.push({ driver, pool, device, claim: result.claim, request: result.request, listed, asked });
  }
  const taking = uses.filter(({ asked }) => !asked.adminAccess);
  const held = devices.filter((device) => [...world.allocated, ...taking].some((it) => same(it, device)));
  for (const use of uses) {
    const fault = deviceFault(world, uses, use);
    if (fault) return `${use.device} ${fault}`;
    if (taking.includes(use) && overdraws(world, held, use.listed))
      return `${use.device} overdraws a counter`;
  }
  const broken = world.claims.find((claim) =>
    breaksConstraint(
      claim,
      uses.filter((it) => it.claim === claim.name),
    ),
  );
  return broken && `${broken.name} breaks a constraint`;
}
