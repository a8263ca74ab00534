export { holdsWithin, until } from '#servers';
export * from './command.js';
export * from './postgres-template.js';
export * from './sandbox.js';
export * from './test-cluster.js';
