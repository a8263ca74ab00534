import { counted, type DeviceGrant, GPU_DRIVER, type GpuRequest } from '#contracts';
import { type Device, isTainted, WHOLE_MILLIS } from '../device.js';
import { matchesGpu } from '../gpu.js';
import { type AvailableDevice, type DeviceProblem, grantOf } from './problem.js';

const suits = (device: Device, request: GpuRequest): boolean =>
  device.gpu !== undefined && matchesGpu(device.gpu, request) && !isTainted(device);

/** The GPUs that could serve `--gpu`: the preferred ones, then the fullest, so that whole ones stay whole. */
export function gpusFor({ devices, preferGpus }: DeviceProblem, request: GpuRequest): AvailableDevice[] {
  const rank = ({ device, freeMillis }: AvailableDevice): number =>
    preferGpus.includes(device.gpu?.index ?? -1) ? 0 : freeMillis;
  return devices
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
  const whole = counted(count, 'GPU');
  const wanted = shareMillis < WHOLE_MILLIS ? `${shareMillis / WHOLE_MILLIS} of a GPU` : whole;
  const suitable = problem.devices.filter(({ device }) => suits(device, request)).length;
  return `needs ${wanted}: ${suitable} suitable, ${gpusFor(problem, request).length} with room`;
}
