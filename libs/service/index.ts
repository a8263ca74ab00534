export type { Metrics } from './metrics.js';
export * from './run-service.js';
export * from './service-settings.js';
export * from './settings.js';
