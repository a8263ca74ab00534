export type { SearchFailure } from './backtrack.js';
export * from './bundles.js';
export * from './demands.js';
export * from './filters.js';
export * from './fit.js';
export * from './node-info.js';
export * from './solver.js';
export * from './tally.js';
export * from './transaction.js';
