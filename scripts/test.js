// Arguments go to Nx for the test targets only, and Nx hands those that it does not know to Vitest.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ensureInstalled, root, runTool, succeeds } from './workspace.js';

const reports = join(root, 'dist/test-reports');

ensureInstalled();
// One Nx would run the two batches in turn, and each keeps only one core busy.
const checks = await Promise.all([
  succeeds(process.execPath, ['scripts/build.js']),
  runTool('nx', ['run-many', '--targets=lint']),
]);
if (checks.includes(false)) process.exit(1);

const { fetchServers, putToolsOnPath } = await import('./test-programs.js');
await putToolsOnPath();
rmSync(reports, { recursive: true, force: true });
const [passed] = await Promise.all([
  runTool('nx', [
    'run-many',
    '--targets=test',
    '--exclude-task-dependencies',
    '--output-style=stream-without-prefixes',
    ...process.argv.slice(2),
  ]),
  // The unit tests come first, and need none.
  fetchServers(),
]);
// Each project's report is new or came from the cache. This repeats the failures and adds up the counts.
const merged = await runTool('vitest', [
  'run',
  `--merge-reports=${reports}`,
  '--reporter=minimal',
  // Or it would print a seed that no test ran with.
  '--sequence.shuffle=false',
  '--silent=passed-only',
]);
process.exit(passed && merged ? 0 : 1);
