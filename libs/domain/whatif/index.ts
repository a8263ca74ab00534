export * from './history.js';
export * from './outcome.js';
export * from './scenario.js';
export * from './figures/index.js';
