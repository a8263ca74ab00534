export * from './pause.js';
export * from './admit.js';
export * from './cgroup.js';
export * from './free-memory.js';
