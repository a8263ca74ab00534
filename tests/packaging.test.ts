import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, inject, it } from 'vitest';
import { cacheFolder, findNats, findPostgres } from '#servers';
import { REPOSITORY, RunningCommand, type CommandOptions, type Sandbox } from '#testing';
import { ownSandbox } from './use-cluster.js';

const INSTALL_TIMEOUT_MS = 600_000;
const TYPE_CHECK = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext'];
/** Without the package's declarations the state would be `any`, and the expected error would not come. */
const TYPED_USE = `
  import { BerthClient } from 'berth/client';
  for await (const job of new BerthClient({ url: '', token: '' }).jobs())
    // @ts-expect-error
    job.state = 'NO_SUCH_STATE';`;

const run = (cwd: string, ...argv: [string, ...string[]]) => new RunningCommand(argv, { cwd }).output();

/** Root tries the package as `nobody`, if that user can run this Node, so that one run covers both kinds of user. */
async function asOrdinaryUser(box: Sandbox): Promise<CommandOptions> {
  const nobody = { uid: 65_534, gid: 65_534 };
  if (process.getuid?.() !== 0 || spawnSync(process.execPath, ['--version'], nobody).status !== 0) return {};
  await Promise.all([findPostgres(), findNats()]);
  await run('/', 'chown', '-R', `${nobody.uid}:${nobody.gid}`, box.dir);
  return { ...nobody, env: { HOME: box.dir, BERTH_CACHE_DIR: cacheFolder() } };
}

/** Installs Berth in a project of its own, and there starts a cluster, runs a job and uses the client. */
async function installAndUse(box: Sandbox, source: string) {
  const cwd = box.at('project');
  mkdirSync(cwd);
  writeFileSync(box.at('project/package.json'), '{}');
  const env = { NODE_EXTRA_CA_CERTS: inject('extraCertificates') };
  await new RunningCommand(['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', source], {
    cwd,
    env,
  }).output();
  writeFileSync(box.at('project/use.mts'), TYPED_USE);
  await run(cwd, `${REPOSITORY}node_modules/typescript-native/bin/tsc`, ...TYPE_CHECK, 'use.mts');
  const user = await asOrdinaryUser(box);
  const berth = (...args: string[]) =>
    box.spawn(args, { ...user, program: `${cwd}/node_modules/.bin/berth` }).output();

  await berth('up', '--detach');

  expect(await berth('run', '--', 'echo', 'installed')).toBe('installed\n');
  const script = `
    import { readFileSync } from 'node:fs';
    import { BerthClient } from 'berth/client';
    const { httpUrl, token } = JSON.parse(readFileSync(process.argv[1], 'utf8'));
    for await (const job of new BerthClient({ url: httpUrl, token }).jobs()) console.log(job.state);`;
  const record = box.folder.at('cluster.json');
  expect(await run(cwd, process.execPath, '--input-type=module', '--eval', script, record)).toBe(
    'SUCCEEDED\n',
  );
  await berth('down');
  expect(box.processes()).toEqual([]);
}

/** With nothing installed or built. */
function copyOfCheckout(box: Sandbox): string {
  const source = box.at('source');
  const filter = (path: string) =>
    !/^(\.git|\.nx|\.berth|dist|node_modules)$/.test(relative(REPOSITORY, path));
  cpSync(REPOSITORY, source, { recursive: true, filter });
  return source;
}

describe('installed outside the checkout', { timeout: INSTALL_TIMEOUT_MS }, () => {
  it('works from the file that `npm pack` builds', async () => {
    const box = ownSandbox();
    const source = copyOfCheckout(box);
    symlinkSync(`${REPOSITORY}node_modules`, `${source}/node_modules`);

    const file = await run(source, 'npm', 'pack', '--silent');

    await installAndUse(box, `${source}/${file.trim()}`);
  });

  // npm builds and packs a clone in the same way, but first installs all the build tools into it.
  it.runIf(process.env.BERTH_TEST_GIT_INSTALL)('works from a git URL', async () => {
    const box = ownSandbox();
    const source = copyOfCheckout(box);
    const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false'];
    const git = (...args: string[]) => run(source, 'git', ...settings.flatMap((one) => ['-c', one]), ...args);
    await git('init', '--quiet');
    await git('add', '--all');
    await git('commit', '--quiet', '--no-verify', '--message', 'Copy the checkout');

    await installAndUse(box, `git+${pathToFileURL(source).href}`);
  });
});
