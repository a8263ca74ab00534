export * from './holdings.js';
export * from './query.js';
export * from './sums.js';
