// Plain JavaScript with no dependencies, because it runs before anything is installed.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
const stampFile = join(root, 'dist/.built');
const lockFile = join(root, 'dist/.building');
const LOCK_TIMEOUT_MS = 15 * 60_000;

export const readText = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : undefined);

/** Changes whenever a source is edited, added or removed. */
export function sourceStamp(folders = ['apps', 'libs']) {
  let [count, newestMs] = [0, 0];
  const visit = (path, isFolder) => {
    if (isFolder) {
      for (const entry of fs.readdirSync(path, { withFileTypes: true }))
        if (!/^\.|\.test\.ts$/.test(entry.name)) visit(`${path}/${entry.name}`, entry.isDirectory());
    } else {
      count++;
      newestMs = Math.max(newestMs, fs.lstatSync(path).mtimeMs);
    }
  };
  for (const name of folders) visit(join(root, name), true);
  for (const name of ['package.json', 'tsconfig.json', 'tsconfig.base.json']) visit(join(root, name), false);
  return `${count} ${newestMs}`;
}

function isInstalled() {
  const modules = join(root, 'node_modules');
  // A linked folder is looked after elsewhere, and `npm ci` would empty it.
  if (fs.lstatSync(modules, { throwIfNoEntry: false })?.isSymbolicLink()) return true;
  const { dependencies, devDependencies } = JSON.parse(readText(join(root, 'package.json')));
  return Object.entries({ ...dependencies, ...devDependencies }).every(
    ([name, version]) =>
      JSON.parse(readText(join(modules, name, 'package.json')) ?? '{}').version === version,
  );
}

/** Its output goes to standard error, since standard output belongs to the command that was asked for. */
function npm(...args) {
  // A global install from git passes its flags down, but the build tools belong in this folder.
  const local = ['--prefix', root, '--global=false', '--location=project', '--dry-run=false', '--json=false'];
  const { status, error } = spawnSync('npm', [...local, ...args], { cwd: root, stdio: ['ignore', 2, 2] });
  if (status !== 0) throw new Error(`"npm ${args.join(' ')}" failed${error ? `: ${error.message}` : ''}`);
}

export function ensureInstalled() {
  if (isInstalled()) return;
  console.error('berth: installing dependencies');
  npm('ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}

function isAbandoned() {
  try {
    process.kill(Number(fs.readlinkSync(lockFile)), 0);
    return Date.now() - fs.lstatSync(lockFile).mtimeMs > LOCK_TIMEOUT_MS;
  } catch (error) {
    return error.code === 'ESRCH';
  }
}

/** Commands that start together build once. */
async function lock() {
  fs.mkdirSync(join(root, 'dist'), { recursive: true });
  for (;;) {
    try {
      return fs.symlinkSync(String(process.pid), lockFile);
    } catch (error) {
      if (error.code !== 'EEXIST') throw error;
      if (isAbandoned()) fs.rmSync(lockFile, { force: true });
      await sleep(200);
    }
  }
}

async function build(isCurrent) {
  await lock();
  try {
    if (isCurrent()) return;
    ensureInstalled();
    const stamp = sourceStamp();
    console.error('berth: building');
    // Checking types takes most of a build's time, and `npm test` does that.
    npm('run', '--silent', 'build', '--', '--noCheck');
    fs.writeFileSync(stampFile, stamp);
  } finally {
    fs.rmSync(lockFile, { force: true });
  }
}

/** Installs and builds this checkout, as far as needed. `withTools` also wants the linter and test runner. */
export async function ensureBuilt({ withTools = false } = {}) {
  const isCurrent = () =>
    readText(stampFile) === sourceStamp() &&
    (withTools ? isInstalled() : fs.existsSync(join(root, 'node_modules')));
  try {
    if (!isCurrent()) await build(isCurrent);
  } catch (error) {
    // Someone else's checkout is used as they built it.
    if (['EACCES', 'EROFS'].includes(error.code) && fs.existsSync(join(root, 'dist/programs/cli.js'))) return;
    console.error(`berth: cannot build ${root}: ${error.message}`);
    process.exit(1);
  }
}
