// The build saves only the code that loading a program compiles. The tests start the programs thousands of times, so
// one cluster first does some work, and saves what that compiled too. This takes a seventh off each later start.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { SERVICE_NAMES } from '#local-cluster';
import { TestCluster, until } from '#testing';
import { root } from './workspace.js';

/** A build removes it. */
const STAMP = join(root, 'dist/programs/code-cache/.warm');
const LOADER = pathToFileURL(join(root, 'dist/programs/load-chunk.js'));
const SAVING = `import { saveCodeCache } from '${LOADER}'; process.on('exit', saveCodeCache);`;
const SAVE_AT_EXIT = `--import=data:text/javascript,${encodeURIComponent(SAVING)}`;
const COMMANDS = [['run', '--', 'echo'], ['jobs'], ['nodes'], ['audit', 'verify']];

async function warm() {
  const cluster = await TestCluster.start({
    adjust: (program) =>
      program.command === process.execPath ? { ...program, args: [SAVE_AT_EXIT, ...program.args] } : program,
  });
  try {
    for (const args of COMMANDS) await cluster.spawn(args, { env: { NODE_OPTIONS: SAVE_AT_EXIT } }).output();
    for (const name of ['local-1', ...SERVICE_NAMES.toReversed()]) {
      cluster.hold(name);
      await cluster.signal(name, 'SIGINT');
      await until(() => !cluster.pid(name), `${name} to stop`);
    }
  } finally {
    await cluster.close();
  }
  writeFileSync(STAMP, '');
}

/** Without it the tests are only slower, and they report whatever is broken. */
export async function warmCodeCache() {
  if (existsSync(STAMP)) return;
  await warm().catch((error) => console.error(`berth: the code cache stays cold: ${error.message}`));
}
