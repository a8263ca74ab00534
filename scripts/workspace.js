// Asks npm to install and Nx to build. It has no dependencies, because it runs before anything is installed.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';

export const root = join(import.meta.dirname, '..');
const STAMP = join(root, 'dist/.built');
const CLI = join(root, 'dist/programs/cli.js');
const NX = join(root, 'node_modules/.bin/nx');
const SOURCE_FOLDERS = ['apps', 'libs', 'scripts'];
const CONFIGURATION = ['package.json', 'package-lock.json', 'tsconfig.base.json', 'nx.json', 'project.json'];

/** Standard output belongs to the command that was asked for. */
const TO_STDERR = ['ignore', 2, 2];

/** Folders count too, since adding or removing a file changes its folder's time. */
function newestIn(folder) {
  const times = fs.readdirSync(folder, { withFileTypes: true }).map((entry) => {
    const path = `${folder}/${entry.name}`;
    if (/^\.|\.test\.ts$/.test(entry.name)) return 0;
    return entry.isDirectory() ? newestIn(path) : fs.lstatSync(path).mtimeMs;
  });
  return Math.max(fs.statSync(folder).mtimeMs, ...times);
}

function lastEditMs() {
  return Math.max(
    ...SOURCE_FOLDERS.map((name) => newestIn(join(root, name))),
    ...CONFIGURATION.map((name) => fs.statSync(join(root, name)).mtimeMs),
  );
}

/** Only decides whether to ask Nx, which takes seconds to start. Nx decides what to build. */
function isUntouched() {
  try {
    const isWhole = fs.existsSync(CLI) && fs.existsSync(join(root, 'node_modules'));
    return isWhole && fs.readFileSync(STAMP, 'utf8') === String(lastEditMs());
  } catch {
    // There is no stamp, or a source went away while it was being looked at.
    return false;
  }
}

function isWritable(path) {
  try {
    fs.accessSync(path, fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Nx would hand every task the secrets in the `.env` of a Compose deployment. */
const toolEnvironment = () => ({ ...process.env, NX_LOAD_DOT_ENV_FILES: 'false' });

function run(program, args, stdio) {
  return spawnSync(program, args, {
    cwd: root,
    env: toolEnvironment(),
    stdio,
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
}

function mustRun(program, args, stdio) {
  const { status, error, stdout, stderr } = run(program, args, stdio);
  if (status === 0) return;
  const details = error?.message ?? `${stdout ?? ''}${stderr ?? ''}`;
  throw new Error(`"${program} ${args.join(' ')}" failed\n${details}`.trim());
}

export async function succeeds(program, args) {
  const [code] = await once(
    spawn(program, args, { cwd: root, env: toolEnvironment(), stdio: 'inherit' }),
    'exit',
  );
  return code === 0;
}

/** Says whether it succeeded. */
export const runTool = (name, args) => succeeds(join(root, 'node_modules/.bin', name), args);

function install() {
  // A linked folder is looked after elsewhere, and `npm ci` would empty it.
  if (fs.lstatSync(join(root, 'node_modules'), { throwIfNoEntry: false })?.isSymbolicLink()) return;
  // A global install from git passes its flags down, but the build tools belong in this folder.
  const local = ['--prefix', root, '--global=false', '--location=project', '--dry-run=false', '--json=false'];
  if (run('npm', [...local, 'ls', '--include=dev'], 'ignore').status === 0) return;
  console.error('berth: installing dependencies');
  mustRun('npm', [...local, 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], TO_STDERR);
}

/**
 * Nx does not keep two of its runs apart, and is not there to guard the install. `flock` locks the open file
 * that it is handed, so the lock lasts until this process closes the file or dies.
 */
function exclusively(work) {
  try {
    fs.mkdirSync(join(root, 'dist'), { recursive: true });
    const file = fs.openSync(join(root, 'dist/.lock'), 'a');
    // Where there is no `flock`, as on macOS, the work is done without the lock.
    run('flock', ['3'], ['ignore', 2, 2, file]);
    work();
    fs.closeSync(file);
  } catch (error) {
    console.error(`berth: cannot build ${root}: ${error.message}`);
    process.exit(1);
  }
}

/** The tasks must include `berth:build`, which makes the programs. */
function runTasks(args, stdio) {
  const editedMs = lastEditMs();
  fs.rmSync(STAMP, { force: true });
  mustRun(NX, ['run-many', ...args], stdio);
  fs.writeFileSync(STAMP, String(editedMs));
}

/** Checking types takes most of a build's time, and `npm run build` and `npm test` do that. */
function buildUnchecked(projects) {
  install();
  console.error('berth: building');
  const chosen = `--projects=${['berth', ...projects].join(',')}`;
  runTasks(['--targets=build', chosen, '--configuration=unchecked'], ['ignore', 'pipe', 'pipe']);
}

export const ensureInstalled = () => exclusively(install);

/** Builds and type-checks every project. */
export function buildAll() {
  exclusively(() => {
    install();
    runTasks(['--targets=build'], 'inherit');
  });
}

/** Builds the programs and these projects, in order to run them. */
export function buildToRun(projects) {
  exclusively(() => buildUnchecked(projects));
}

/** Builds the programs, if a source was touched since they were built. */
export function ensureBuilt() {
  if (isUntouched()) return;
  // Someone else's checkout is used as they built it.
  if (fs.existsSync(CLI) && !isWritable(join(root, 'dist'))) return;
  exclusively(() => {
    if (!isUntouched()) buildUnchecked([]);
  });
}
