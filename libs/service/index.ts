export * from './bus.module.js';
export * from './health.module.js';
export { HOST, SETTINGS } from './host.module.js';
export * from './ledger-feed.module.js';
export * from './metrics.module.js';
export * from './run-service.js';
export * from './service-settings.js';
export * from './settings.js';
