// What the CLI and the worker share, and a browser cannot load.
export { Transport } from '../transport.js';
export * from './fetch.js';
