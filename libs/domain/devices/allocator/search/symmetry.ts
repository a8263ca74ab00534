import {
  append,
  type Consumption,
  type DeviceCandidate,
  groupBy,
  Numbering,
  type Request,
  type State,
} from './model.js';

const REFINEMENTS = 2;
const SEVERAL_DEVICES = -1;

/** Hashes of what each resource and each attribute value is connected to. */
interface Colours {
  readonly resources: Map<number, number>;
  readonly values: Map<number, number>;
}

interface ColouredRequest {
  readonly request: Request;
  readonly colour: number;
  readonly candidates: { readonly candidate: DeviceCandidate; readonly colour: number }[];
}

function mix(a: number, b: number): number {
  const product = Math.imul(a ^ (a >>> 15) ^ Math.imul(b, 0x9e3779b1), 0x85ebca6b);
  return (product ^ (product >>> 13)) + 1;
}

const hash = (amount: bigint): number => Number(amount % 2147483647n);

function colourRequests({ requests, left }: State, { resources, values }: Colours): ColouredRequest[] {
  const withResource = (colour: number, { resource, amount }: Consumption): number =>
    mix(colour, mix(hash(amount), resources.get(resource) ?? hash(left[resource] ?? 0n)));
  const withValue = (colour: number, value: number): number => mix(colour, values.get(value) ?? 0);
  return requests.map((request) => {
    const candidates = request.candidates.map((candidate) => {
      const consumed = candidate.consumesOnce.reduce(
        withResource,
        candidate.consumes.reduce(withResource, 0),
      );
      return { candidate, colour: candidate.values.reduce(withValue, consumed) };
    });
    const colour = candidates.reduce((sum, it) => (sum + mix(it.colour, request.count)) | 0, 0);
    return { request, colour, candidates };
  });
}

function coloursFrom(requests: readonly ColouredRequest[]): Colours {
  const colours: Colours = { resources: new Map(), values: new Map() };
  const add = (sums: Map<number, number>, key: number, colour: number): void => {
    sums.set(key, ((sums.get(key) ?? 0) + colour) | 0);
  };
  for (const request of requests)
    for (const { candidate, colour: own } of request.candidates) {
      const colour = mix(own, request.colour);
      for (const { resource } of candidate.consumes) add(colours.resources, resource, colour);
      for (const { resource } of candidate.consumesOnce) add(colours.resources, resource, colour);
      for (const value of candidate.values) add(colours.values, value, colour);
    }
  return colours;
}

/**
 * Writes out the whole state with everything renamed in order of appearance. States with one form differ only
 * in names, so one failure stands for them all: identical claims or GPUs are not tried in every order. The order
 * comes from colour refinement, which hashes each thing by its neighbours. A collision costs time, never an answer.
 */
export function canonicalForm(state: State): string {
  let coloured = colourRequests(state, coloursFrom([]));
  for (let round = 0; round < REFINEMENTS; round++) coloured = colourRequests(state, coloursFrom(coloured));
  const resources = new Numbering<number>();
  const values = new Numbering<number>();
  const constraints = new Numbering<number>();
  const sharedDevices = new Numbering<number>();
  const write = ({ resource, amount }: Consumption): string =>
    `${resources.of(resource)}:${amount}/${state.left[resource]}`;
  const writeCandidate = ({ device, consumes, consumesOnce, values: own }: DeviceCandidate): string => {
    const once = consumesOnce.length > 0 ? `${sharedDevices.of(device)}<${consumesOnce.map(write)}` : '';
    return `${consumes.map(write)}=${own.map((it) => values.of(it))}>${once}`;
  };
  return coloured
    .sort((a, b) => a.candidates.length - b.candidates.length || a.colour - b.colour)
    .map(({ request, candidates }) => {
      const written = candidates
        .sort((a, b) => a.colour - b.colour)
        .map((it) => writeCandidate(it.candidate));
      return `${request.count}@${request.constraints.map((it) => constraints.of(it))}(${written.sort().join(' ')})`;
    })
    .join('');
}

/**
 * Groups a request's candidates into devices that the same requests could take, consuming the same. Whatever
 * is true of one device of a group is true of the others, so only one is ever tried.
 */
export function interchangeableCandidates({ requests, left }: State, request: Request): DeviceCandidate[][] {
  const consumerOf = new Map<number, number>();
  for (const { candidates } of requests)
    for (const { device, consumes, consumesOnce } of candidates)
      for (const { resource } of [...consumes, ...consumesOnce])
        consumerOf.set(resource, (consumerOf.get(resource) ?? device) === device ? device : SEVERAL_DEVICES);
  // A resource that only one device consumes is as good as any other of its type and size.
  const write = ({ resource, type, amount }: Consumption): string =>
    consumerOf.get(resource) === SEVERAL_DEVICES
      ? `${resource}:${amount}`
      : `${type}:${amount}/${left[resource]}`;
  const uses = new Map<number, string[]>();
  for (const { id, candidates } of requests)
    for (const { device, consumes, consumesOnce } of candidates)
      append(uses, device, `${id}(${consumes.map(write)})(${consumesOnce.map(write)})`);
  return [...groupBy(request.candidates, ({ device }) => `${uses.get(device)}`).values()];
}
