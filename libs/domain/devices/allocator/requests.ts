import { type DeviceRequest, type ExactDeviceRequest, MAX_DEVICES_PER_CLAIM } from '#contracts';
import { AllocationError, type Option, optionOf, type Setting, shorthandOption } from './options.js';
import type { DeviceProblem } from './problem.js';

/** Bounds the memory of one search. */
export const MAX_OFFERS = 250_000;

export interface Request {
  /** The position of its claim; absent for the GPU shorthand. */
  readonly claim?: number;
  /** Best first. */
  readonly options: readonly Option[];
}

function alternativesOf({
  name,
  exactly,
  firstAvailable = [],
}: DeviceRequest): [string, ExactDeviceRequest][] {
  return exactly ? [[name, exactly]] : firstAvailable.map((it) => [`${name}/${it.name}`, it]);
}

export function missingClass({ claims, classes }: DeviceProblem): string | undefined {
  for (const claim of claims)
    for (const [name, { deviceClassName }] of (claim.devices.requests ?? []).flatMap(alternativesOf))
      if (!classes.has(deviceClassName))
        return `claim ${claim.name}, request ${name}: no DeviceClass is named ${deviceClassName}`;
  return undefined;
}

/** Every request of every claim in order, then the shorthand. A need's id is its request's position. */
export function requestsOf(setting: Setting): Request[] {
  const { claims, gpu } = setting.problem;
  const requests: Request[] = [];
  let offers = 0;
  for (const [claimIndex, claim] of claims.entries()) {
    let least = 0;
    for (const listed of claim.devices.requests ?? []) {
      const options = alternativesOf(listed).map(([name, request]) =>
        optionOf(setting, { id: requests.length, claim, claimIndex, name, request }),
      );
      requests.push({ claim: claimIndex, options });
      least += Math.min(...options.map(({ need }) => need.count));
      offers += options.reduce((sum, { need }) => sum + need.offers.length, 0);
      if (offers > MAX_OFFERS)
        throw new AllocationError(`the claims match more than ${MAX_OFFERS} pairs of a request and a device`);
    }
    if (least > MAX_DEVICES_PER_CLAIM)
      throw new AllocationError(
        `claim ${claim.name} needs ${least} devices, and a claim can have at most ${MAX_DEVICES_PER_CLAIM}`,
      );
  }
  return gpu ? [...requests, { options: [shorthandOption(setting, requests.length, gpu)] }] : requests;
}
