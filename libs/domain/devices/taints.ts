import type { DeviceSpec, DeviceTaint, DeviceToleration } from '#contracts';

function tolerates({ key, operator, value = '', effect }: DeviceToleration, taint: DeviceTaint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === 'Exists' || value === (taint.value ?? '');
}

/** Whether a taint keeps a request with these tolerations off the device. */
export function isRepelled(device: DeviceSpec, tolerations: readonly DeviceToleration[] = []): boolean {
  if (!device.taints) return false;
  return device.taints.some(
    (taint) => taint.effect !== 'None' && !tolerations.some((it) => tolerates(it, taint)),
  );
}
