export * from './grid.js';
export * from './records.js';
export * from './sweep.js';
export * from './table.js';
