export * from './holders.js';
export * from './state.js';
export * from './usage.js';
