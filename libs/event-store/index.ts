export { columns } from './append.js';
export * from './database.js';
export * from './postgres-event-store.js';
