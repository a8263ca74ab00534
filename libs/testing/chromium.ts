import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';
import { cacheFolder, locate, type Installation } from '#servers';
import { REPOSITORY, RunningCommand } from './command.js';

const PACKAGE = 'chromium-headless-shell';

const runs = (command: string): Promise<boolean> =>
  new RunningCommand([command, '--version']).done.then(
    ({ code }) => code === 0,
    () => false,
  );

/** Debian's, unpacked into the cache if the machine has none. */
function fromDebian(): Promise<Installation> {
  return locate({
    program: PACKAGE,
    package: PACKAGE,
    folders: (root) => [join(root, 'usr/lib/chromium')],
    accepts: (version) => /\d+\.\d+/.test(version),
    need: 'Chromium',
    advice: 'sudo apt-get install chromium',
  });
}

/** Ubuntu has Chromium only as a snap, so there Playwright fetches its own build into its cache. */
async function fromPlaywright(): Promise<undefined> {
  const cli = join(REPOSITORY, 'node_modules/playwright-core/cli.js');
  await new RunningCommand([process.execPath, cli, 'install', '--only-shell', 'chromium']).output();
  return undefined;
}

const isUbuntu = (): boolean =>
  existsSync('/etc/os-release') && /^ID=ubuntu$/m.test(readFileSync('/etc/os-release', 'utf8'));

export async function findChromium(): Promise<Installation | undefined> {
  for (const command of ['/usr/bin/chromium', '/usr/bin/google-chrome'])
    if (await runs(command)) return { command, env: {} };
  return isUbuntu() ? fromPlaywright() : fromDebian();
}

/** Starts a headless Chromium, obtaining one first if need be. `folder` is for its own files. */
export async function launchChromium(folder: string): Promise<Browser> {
  const found = await findChromium();
  // An unpacked Chromium finds no font by itself, and does not start without one.
  const fonts = ['/', join(cacheFolder(), PACKAGE)].map(
    (root) => `<dir>${join(root, 'usr/share/fonts')}</dir>`,
  );
  const fontsFile = join(folder, 'fonts.conf');
  writeFileSync(fontsFile, `<fontconfig>${fonts.join('')}<cachedir>${folder}/fonts</cachedir></fontconfig>`);
  return chromium.launch({
    executablePath: found?.command,
    env: { ...process.env, ...found?.env, FONTCONFIG_FILE: fontsFile },
  });
}
