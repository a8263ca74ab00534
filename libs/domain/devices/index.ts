export { type Device, deviceKey, type DeviceNode } from './device.js';
export { DeviceBooks, type DeviceSource, type GpuState } from './device-books.js';
export { type GpuFacts, matchesGpu } from './gpu.js';
export type { Inventory } from './inventory.js';
export { refusalWithin } from './usage.js';
