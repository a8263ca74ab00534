export * from './chain.js';
export * from './clock.js';
export * from './gcs-link.js';
export * from './host.js';
export * from './leadership.js';
export * from './store.js';
