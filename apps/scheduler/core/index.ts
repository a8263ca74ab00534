export type * from './ports.js';
export { Scheduler } from './scheduler.js';
