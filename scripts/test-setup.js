// The tests run the programs as they are built, and Vitest may have been started by hand.
export { ensureBuilt as setup } from './workspace.js';
