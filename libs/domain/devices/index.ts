export { type Device, deviceKey, type DeviceNode } from './device.js';
export { DeviceState, type DeviceSource, type GpuState } from './device-state.js';
export { type GpuAttributes, gpuAttributes, matchesGpu } from './gpu.js';
export type { Inventory } from './inventory.js';
export { refusalWithin } from './usage.js';
