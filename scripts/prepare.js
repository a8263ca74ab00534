// Run by npm before it packs or after it installs, and by Vitest before the integration tests.
import { ensureBuilt } from './workspace.js';

ensureBuilt();
