// Installs, and then type-checks and lints side by side, since each takes one core.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ensureBuilt, ensureInstalled } from './build.js';

ensureInstalled();
const runs = ['build', 'lint'].map((script) =>
  once(spawn('npm', ['run', script], { stdio: 'inherit' }), 'close'),
);
if ((await Promise.all(runs)).some(([code]) => code !== 0)) process.exit(1);
await ensureBuilt();
