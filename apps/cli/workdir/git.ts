import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { bytesOfPath, pathOfBytes, spellPath } from '#client/node';
import { BerthError } from '#contracts';

const MAX_LISTING_BYTES = 256 * 1024 * 1024;

/** A hook that runs Berth sets these for its own repository. The folder alone decides which one is asked. */
const OF_ANOTHER_REPOSITORY = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|\w+_PATHSPECS)$/;

/** Git, in one folder of a repository. Paths are relative to that folder. */
export class Git {
  private constructor(
    private readonly folder: string,
    private readonly warn: (text: string) => void,
  ) {}

  /** For a folder with a `.git` in it or above it. Gives the cause if there is no git or no repository to ask. */
  static in(folder: string, warn: (text: string) => void): Git | string {
    if (/\p{Surrogate}/u.test(folder))
      throw new BerthError(
        'invalid',
        `git cannot be started in ${spellPath(folder)}, whose name is not UTF-8; rename or ignore it`,
      );
    const git = new Git(folder, warn);
    const { error, stderr } = git.spawn(['rev-parse', '--git-dir']);
    if ((error as NodeJS.ErrnoException | undefined)?.code === 'ENOENT') return 'git is not installed';
    return String(stderr).includes('not a git repository (or any') ? 'git finds no repository there' : git;
  }

  /** What is tracked, and what `git add` would add. A submodule or nested repository is one path. */
  files(): string[] {
    const paths = this.ask(['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
    return paths.map((path) => path.replace(/\/$/, '')).filter((path) => path !== '.');
  }

  /** Those of the paths that a rule matches. */
  ignored(paths: string[]): Set<string> {
    // Without the dot, a name that starts with a colon would be read as an option of the path.
    const input = bytesOfPath(paths.map((path) => `./${path}\0`).join(''));
    const matched = this.ask(['check-ignore', '-z', '--stdin', '--no-index'], input);
    return new Set(matched.map((path) => path.slice(2)));
  }

  /** The user's global ignore file, if a setting names one. */
  globalIgnoreFile(): string | undefined {
    return this.ask(['config', '-z', '--path', '--get', 'core.excludesFile'])[0];
  }

  private ask(words: string[], input?: Buffer): string[] {
    const { error, status, signal, stdout, stderr } = this.spawn(words, input);
    const said = String(stderr ?? '').trim();
    // With 1, check-ignore and config say that they found nothing.
    if (error || (status !== 0 && (status !== 1 || words[0] === 'ls-files'))) {
      const cause = said || error?.message || `it ended with ${signal ?? `code ${status}`}`;
      throw new BerthError('git-failed', `git cannot say which files of ${this.folder} to ship: ${cause}`);
    }
    if (said) this.warn(`git: ${said}`);
    const fields = stdout.toString('latin1').split('\0').slice(0, -1);
    return fields.map((field) => pathOfBytes(Buffer.from(field, 'latin1')));
  }

  private spawn(words: string[], input?: Buffer): SpawnSyncReturns<Buffer> {
    const inherited = Object.entries(process.env).filter(([name]) => !OF_ANOTHER_REPOSITORY.test(name));
    return spawnSync('git', words, {
      cwd: this.folder,
      env: { ...Object.fromEntries(inherited), LC_ALL: 'C' },
      input,
      maxBuffer: MAX_LISTING_BYTES,
    });
  }
}
