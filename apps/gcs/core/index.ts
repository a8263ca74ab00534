export type { CoreOperation } from './call.js';
export type { Counts } from './census.js';
export { Gcs } from './gcs.js';
export { recordsOf } from './ledger/read-model.js';
export type * from './ports.js';
export { SampleArchive } from './samples/archive.js';
