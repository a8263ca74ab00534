export * from './fill.js';
export { checkPlain } from './inline-code.js';
export * from './parameters.js';
export { Placeholders } from './placeholders.js';
export { shellQuote } from './shell-line.js';
