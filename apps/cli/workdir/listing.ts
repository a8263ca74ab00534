import { existsSync, lstatSync, readdirSync, realpathSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import { bytesOfPath, childOf, parentOf, pathOfBytes, spellPath } from '#client/node';
import { Git } from './git.js';
import { IgnoreRules, repositoryOf } from './ignore-rules.js';

export interface Listed {
  path: string;
  stat: Stats;
}

/** What of a folder is shipped: what git would track, or outside a repository what no .gitignore lists. */
export class Listing implements Iterable<Listed> {
  /** With no link in it. */
  readonly root: string;

  constructor(
    private readonly typed: string,
    private readonly warn: (text: string) => void,
  ) {
    this.root = pathOfBytes(realpathSync.native(typed, 'buffer'));
  }

  [Symbol.iterator](): Generator<Listed> {
    return repositoryOf(this.root) === undefined
      ? this.byRules('', IgnoreRules.of(this.root))
      : this.byGit('');
  }

  private *byGit(folder: string): Generator<Listed> {
    const shown = childOf(this.typed, folder).replace(/(.)\/$/, '$1');
    const git = Git.in(shown, this.warn);
    if (typeof git === 'string') {
      const effect = "its ignore files alone decide what is shipped, whatever git's index and settings say";
      this.warn(`${spellPath(shown)} seems to be in a repository, but ${git}; ${effect}`);
      return yield* this.byRules(folder, IgnoreRules.of(this.absolute(folder)));
    }
    const files = new Set(git.files());
    if (files.size === 0 && !this.isRepository(folder) && git.ignored(['.']).size > 0) {
      this.warn(`git ignores ${shown} itself; shipping what no other rule lists`);
      return yield* this.byRules(folder, IgnoreRules.of(this.absolute(folder), git.globalIgnoreFile()));
    }

    /** Whether each is a real folder. What is tracked may since have been deleted, or be behind a link. */
    const folders = new Map([[folder, true]]);
    for (const file of files) {
      const path = childOf(folder, file);
      if (!(yield* this.listFolder(parentOf(path), folders))) continue;
      const [found] = this.find(path);
      if (found?.stat.isDirectory() && !this.isRepository(path)) yield* this.listFolder(path, folders);
      else if (found) yield* this.withNested(found);
    }
    yield* this.bareFolders(git, folder, folders, files);
  }

  /** Lists a folder and those above it, each once. Returns whether it is there. */
  private *listFolder(path: string, folders: Map<string, boolean>): Generator<Listed, boolean> {
    const known = folders.get(path);
    if (known !== undefined) return known;
    const found = (yield* this.listFolder(parentOf(path), folders)) ? this.find(path).filter(isFolder) : [];
    folders.set(path, found.length > 0);
    yield* found;
    return found.length > 0;
  }

  /** Git has no empty folders, but a program may expect its `outputs` to be there. */
  private *bareFolders(
    git: Git,
    top: string,
    folders: Map<string, boolean>,
    files: Set<string>,
  ): Generator<Listed> {
    const withinTop = (path: string): string => (top ? path.slice(top.length + 1) : path);
    for (let level = [...folders.keys()].filter((path) => folders.get(path)); level.length > 0;) {
      const unlisted = level
        .flatMap((folder) => this.childrenOf(folder))
        .filter((path) => !folders.has(path) && !files.has(withinTop(path)))
        .flatMap((path) => this.find(path).filter(isFolder));
      if (unlisted.length === 0) return;
      const ignored = git.ignored(unlisted.map(({ path }) => withinTop(path)));
      const bare = unlisted.filter(({ path }) => !ignored.has(withinTop(path)));
      yield* bare;
      level = bare.map(({ path }) => path);
    }
  }

  private *byRules(folder: string, rules: IgnoreRules): Generator<Listed> {
    for (const found of this.childrenOf(folder).flatMap((path) => this.find(path))) {
      const { path } = found;
      if (rules.ignores(this.absolute(path), isFolder(found))) continue;
      yield* this.withNested(found);
      if (isFolder(found) && !this.isRepository(path))
        yield* this.byRules(path, rules.enter(this.absolute(path)));
    }
  }

  /** A submodule or nested repository has its own rules. */
  private *withNested(found: Listed): Generator<Listed> {
    yield found;
    if (isFolder(found) && this.isRepository(found.path)) yield* this.byGit(found.path);
  }

  private childrenOf(folder: string): string[] {
    const names = readdirSync(bytesOfPath(this.root, folder), 'buffer').map(pathOfBytes);
    return names.filter((name) => name !== '.git').map((name) => childOf(folder, name));
  }

  /** Nothing, if it is gone or is a socket, pipe or device. */
  private find(path: string): Listed[] {
    const stat = lstatSync(bytesOfPath(this.root, path), { throwIfNoEntry: false });
    return stat && (stat.isFile() || stat.isDirectory() || stat.isSymbolicLink()) ? [{ path, stat }] : [];
  }

  private isRepository(folder: string): boolean {
    return existsSync(bytesOfPath(this.root, folder, '.git'));
  }

  private absolute(path: string): string {
    return join(this.root, path);
  }
}

function isFolder({ stat }: Listed): boolean {
  return stat.isDirectory();
}
