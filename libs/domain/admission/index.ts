export * from './pause.js';
export * from './admit.js';
export * from './cgroup.js';
export * from './cpu-limit.js';
export * from './free-memory.js';
