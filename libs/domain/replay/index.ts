export * from './state.js';
export * from './usage.js';
