export { MemoryJournal } from './memory-journal.js';
export type * from './ports.js';
export { Worker } from './worker.js';
