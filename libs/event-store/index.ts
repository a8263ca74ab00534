export { bigintArray, textArray } from './binary-arrays.js';
export * from './compression.js';
export * from './database.js';
export * from './ledger-reader.js';
export * from './postgres-event-store.js';
export { compressEntries, SEGMENT_BYTES, type ArchivedRange, type ReadArchive } from './segments.js';
export * from './server.js';
export { findKeptSnapshot, keepSnapshot } from './snapshots.js';
