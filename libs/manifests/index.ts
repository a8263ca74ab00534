export * from './parse-object.js';
export * from './read-objects.js';
export * from './read-text.js';
