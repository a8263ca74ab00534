export { Gcs } from './gcs.js';
export type * from './ports.js';
