export * from './evolve.js';
export * from './failures.js';
export * from './fleet.js';
export * from './lifecycle.js';
export * from './listing.js';
export * from './snapshot.js';
