// Arguments go to Nx for the test targets only, and Nx hands those that it does not know to Vitest.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ensureInstalled, root, runTool, succeeds } from './workspace.js';

const reports = join(root, 'dist/test-reports');

ensureInstalled();
// Lint keeps one core busy for longer than the build, so it goes on beside the tests. One Nx would run them in turn.
const linting = runTool('nx', ['run-many', '--targets=lint']);
if (!(await succeeds(process.execPath, ['scripts/build.js']))) {
  await linting;
  process.exit(1);
}

const { fetchServers, putToolsOnPath } = await import('./test-programs.js');
const { warmCodeCache } = await import('./warm-code-cache.js');
await putToolsOnPath();
rmSync(reports, { recursive: true, force: true });
const [linted, passed] = await Promise.all([
  linting,
  runTool('nx', [
    'run-many',
    '--targets=test',
    '--exclude-task-dependencies',
    '--output-style=stream-without-prefixes',
    ...process.argv.slice(2),
  ]),
  // The unit tests come first, and need neither.
  fetchServers().then(warmCodeCache),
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
if (!linted) console.error('berth: lint failed, and `npm run lint` lists its problems again');
process.exit(linted && passed && merged ? 0 : 1);
