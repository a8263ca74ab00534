export * from './history.js';
export * from './outcome.js';
export * from './scenario.js';
export * from './figures/index.js';
export { type NodeOutline, offerOf } from './fleet.js';
export { recordedOutcome } from './outcomes.js';
export { cutToPeriod } from './period.js';
export { MAX_TASKS, outcomeOf, replay } from './replay.js';
