import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { BerthError } from '#contracts';
import { execute, onPath, type Account } from '../process/program.js';
import { cacheFolder, cachePackage, type PackageSource } from './cache.js';
import { debian } from './debian.js';

export interface Installation {
  command: string;
  /** What it needs to find its libraries. */
  env: Record<string, string>;
}

export interface Wanted {
  program: string;
  package: string;
  /** Debian, unless given. */
  source?: PackageSource;
  /** Where a package puts the program, given the root that it was unpacked in. */
  folders(root: string): string[];
  /** `--version`, unless given. */
  versionArgs?: string[];
  /** Whether it printed a version that will do. */
  accepts(version: string): boolean;
  /** For the message when none does. */
  need: string;
  /** The command that installs it, if it is not one of the servers. */
  advice?: string;
  account?: Account;
}

export const subfolders = (folder: string): string[] =>
  existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];

function candidates(wanted: Wanted): Installation[] {
  const unpacked = join(cacheFolder(), wanted.package);
  const libraries = ['usr/lib', 'lib']
    .flatMap((folder) => subfolders(join(unpacked, folder)))
    .filter((folder) => folder.includes('-linux-'))
    // Chromium needs a library that is found by its absolute path only once it is installed.
    .flatMap((folder) => [folder, join(folder, 'pulseaudio')].filter(existsSync));
  const under = (root: string): string[] =>
    wanted
      .folders(root)
      .map((folder) => join(folder, wanted.program))
      .filter(existsSync);
  const runWith = (env: Installation['env'], commands: string[]): Installation[] =>
    commands.map((command) => ({ command: realpathSync(command), env }));
  return [
    ...runWith({}, [...onPath(wanted.program), ...under('/')]),
    ...runWith(libraries.length ? { LD_LIBRARY_PATH: libraries.join(':') } : {}, under(unpacked)),
  ];
}

async function firstThatRuns(wanted: Wanted): Promise<Installation | undefined> {
  const { versionArgs: args = ['--version'], account } = wanted;
  for (const candidate of candidates(wanted)) {
    const version = await execute({ ...candidate, args, account }).catch(() => '');
    if (wanted.accepts(version)) return candidate;
  }
  return undefined;
}

function installCommand(): string {
  if (debian.isAvailable()) return 'sudo apt-get install postgresql nats-server';
  const release = existsSync('/etc/os-release') ? readFileSync('/etc/os-release', 'utf8') : '';
  const known: [RegExp, string][] = [
    [/^ID(_LIKE)?=.*fedora/m, 'sudo dnf install postgresql-server nats-server'],
    [/^ID(_LIKE)?=.*alpine/m, 'sudo apk add postgresql nats-server'],
    [/^ID(_LIKE)?=.*\barch/m, 'sudo pacman -S postgresql nats-server'],
  ];
  return known.find(([system]) => system.test(release))?.[1] ?? 'brew install postgresql nats-server';
}

/** Finds a program, obtaining it first when it is missing and its source is available. */
export async function locate(wanted: Wanted, onDownload?: (name: string) => void): Promise<Installation> {
  const { source = debian } = wanted;
  let found = await firstThatRuns(wanted);
  let cause = '';
  if (!found && source.isAvailable()) {
    onDownload?.(wanted.package);
    await cachePackage(source, wanted.package).catch((error: Error) => (cause = `${error.message}\n`));
    found = await firstThatRuns(wanted);
  }
  if (found) return found;
  throw new BerthError(
    'missing-server',
    `${cause}${wanted.need} is needed and was not found; install it with:\n  ${wanted.advice ?? installCommand()}`,
  );
}
