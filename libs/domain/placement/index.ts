export { type Cause, counted, tally } from './nodes/causes.js';
export { refusalOf } from './nodes/filters.js';
export { type Floor, ListedFloor } from './nodes/floor.js';
export { type DeviceChooser, fitOn } from './nodes/fit.js';
export { FloorTrial, type TrialRules } from './nodes/floor-trial.js';
export { pickGpus } from './nodes/gpus.js';
export { seatAll } from './nodes/seat-all.js';
export { type Purpose, type Spot, type Vacancy, vacancyAfter } from './nodes/vacancy.js';
export { vacancyOf } from './fleet/vacancy-of.js';
export type { Parting } from './queue/queue.js';
export {
  answerOf,
  type DeviceAnswer,
  type DeviceQuestion,
  type DeviceSolver,
  quickAnswer,
} from './planner/device-solver.js';
export { type Plan, Planner, type PlannerSettings } from './planner/planner.js';
export { demandKey } from './solver/kinds.js';
export type { Bundles } from './solver/solve.js';
export type { Failure } from './solver/trial.js';
