export * from './read-objects.js';
export * from './read-text.js';
