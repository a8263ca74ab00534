// What the CLI and the worker share, and a browser cannot load.
export { Transport } from '../transport.js';
export * from './archive/index.js';
export * from './fetch.js';
export * from './flood.js';
export * from './frames.js';
export * from './tunnel.js';
