export { allocate, type Allocation } from './allocate.js';
export { deviceCase, type DeviceCase, problemOfCase } from './case.js';
export { type DeviceProblem, deviceProblem, type ProblemOptions } from './problem.js';
export { selectorProblems } from './selector-problems.js';
export type { SearchLimits, StopCause } from './limits.js';
