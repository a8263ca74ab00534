import { ensureBuilt } from './workspace.js';

ensureBuilt();
