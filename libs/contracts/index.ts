export * from './quantity.js';
export * from './devices/index.js';
