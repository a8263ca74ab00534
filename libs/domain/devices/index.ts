export type { DeviceSource } from './catalog.js';
export { type Device, deviceKey, type DeviceNode, type GpuFacts } from './device.js';
export { DeviceBooks, type GpuState } from './device-books.js';
export { matchesGpu } from './gpu.js';
export type { Inventory } from './inventory.js';
export { refusalWithin } from './refusal.js';
