import type { DeviceGrant } from '#contracts';
import type { Device } from '../device.js';

export function grantOf(claim: string, request: string, { driver, pool, spec, gpu }: Device): DeviceGrant {
  const grant: DeviceGrant = { claim, request, driver, pool, device: spec.name };
  if (gpu) grant.gpuIndex = gpu.index;
  if (gpu?.model) grant.gpuModel = gpu.model;
  return grant;
}
