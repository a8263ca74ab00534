export { Gateway } from './gateway.js';
export type * from './ports.js';
