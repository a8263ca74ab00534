import { type DeviceGrant, GPU_DRIVER, type GpuRequest } from '#contracts';
import type { Device } from '../device.js';
import { matchesGpu } from '../gpu.js';
import { isRepelled } from '../taints.js';
import { WHOLE_MILLIS } from '../usage.js';
import { grantOf } from './grants.js';
import type { DeviceProblem, Stock } from './problem.js';

const suits = ({ gpu, spec }: Device, request: GpuRequest): boolean =>
  gpu !== undefined && matchesGpu(gpu, request) && !isRepelled(spec);

/** The GPUs that could serve the shorthand: the preferred ones, then the fullest, so that whole ones stay whole. */
export function gpusFor({ stocks, preferGpus }: DeviceProblem, request: GpuRequest): Stock[] {
  const rank = ({ device, freeMillis }: Stock): number =>
    preferGpus.includes(device.gpu?.index ?? -1) ? 0 : freeMillis;
  return stocks
    .filter(({ device, freeMillis }) => freeMillis >= request.shareMillis && suits(device, request))
    .sort((a, b) => rank(a) - rank(b));
}

export function gpuGrant(device: Device, { shareMillis }: GpuRequest): DeviceGrant {
  const grant = grantOf(GPU_DRIVER, 'gpu', device);
  if (shareMillis < WHOLE_MILLIS) grant.shareMillis = shareMillis;
  return grant;
}

export function gpuShortage(problem: DeviceProblem, request: GpuRequest): string {
  const { count, shareMillis } = request;
  const wanted =
    shareMillis < WHOLE_MILLIS
      ? `${shareMillis / WHOLE_MILLIS} of a GPU`
      : `${count} GPU${count > 1 ? 's' : ''}`;
  const suitable = problem.stocks.filter(({ device }) => suits(device, request)).length;
  return `needs ${wanted}: ${suitable} suitable, ${gpusFor(problem, request).length} with room`;
}
