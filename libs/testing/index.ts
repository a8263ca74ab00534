export { holdsWithin, until } from '#servers';
export * from './backups.js';
export * from './command.js';
export * from './postgres-template.js';
export * from './sandbox.js';
export * from './tcp-proxy.js';
export * from './test-cluster.js';
