// Or else the first `bin/berth` of a test would rebuild the programs under the other tests.
export { ensureBuilt as setup } from './workspace.js';
