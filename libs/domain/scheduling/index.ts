export {
  answerOf,
  type DeviceAnswer,
  type DeviceQuestion,
  type DeviceSolver,
  immediateSolver,
  quickAnswer,
} from './devices.js';
export type { Question } from './explain/explain.js';
export type { LineOrder } from './explain/line-order.js';
export type { LineQuestion } from './explain/line-view.js';
export { inOneGo, type Sliced } from './explain/slices.js';
export { slicesOfType, slicesOn } from './planned-slices.js';
export { type Plan, Planner } from './planner.js';
export type { CloseReason } from './queue/entry.js';
export type { PlannerOptions } from './state.js';
export { Merge } from './queue/merge.js';
export { unusedDevices } from './unused-devices.js';
