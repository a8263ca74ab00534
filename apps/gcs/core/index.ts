export type { CoreOperation } from './call.js';
export { Gcs } from './gcs.js';
export type * from './ports.js';
