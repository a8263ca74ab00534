// Arguments go to Nx for the test targets only, and Nx hands those that it does not know to Vitest.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { buildAll, root, runTool } from './workspace.js';

const reports = join(root, 'dist/test-reports');

buildAll('lint');
rmSync(reports, { recursive: true, force: true });
const passed = runTool('nx', [
  'run-many',
  '--targets=test',
  '--exclude-task-dependencies',
  '--output-style=stream-without-prefixes',
  ...process.argv.slice(2),
]);
// Each project ran its own Vitest, or came from the cache. This repeats the failures and adds up the counts.
const merged = runTool('vitest', [
  'run',
  `--merge-reports=${reports}`,
  '--reporter=minimal',
  // Or it would print a seed that no test ran with.
  '--sequence.shuffle=false',
  '--silent=passed-only',
]);
process.exit(passed && merged ? 0 : 1);
