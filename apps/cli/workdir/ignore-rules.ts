import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { bytesOfPath, pathOfBytes } from '#client/node';

interface Layer {
  folder: string;
  patterns: Ignore;
}

const noPatterns = (): Ignore => ignore({ ignorecase: false, allowRelativePaths: true });

function textOf(file: string): string | undefined {
  const path = bytesOfPath(file);
  if (!existsSync(path) || !statSync(path).isFile()) return undefined;
  // Line by line, so that a name in Latin-1 is spelled as it is in a path.
  const lines = readFileSync(path, 'latin1').split('\n');
  return lines.map((line) => pathOfBytes(Buffer.from(line, 'latin1'))).join('\n');
}

function layerOf(folder: string, file: string): Layer[] {
  const text = textOf(file);
  return text === undefined ? [] : [{ folder, patterns: noPatterns().add(text) }];
}

/** The nearest folder, from this one up, that has a `.git`. */
export function repositoryOf(folder: string): string | undefined {
  if (existsSync(bytesOfPath(folder, '.git'))) return folder;
  return folder === dirname(folder) ? undefined : repositoryOf(dirname(folder));
}

/** In a worktree or submodule, `.git` is a file that names a folder, which may name a further one. */
function excludeFileOf(root: string): string {
  const own = resolve(root, textOf(join(root, '.git'))?.replace('gitdir:', '').trim() ?? '.git');
  return resolve(own, textOf(join(own, 'commondir'))?.trim() ?? '.', 'info/exclude');
}

const usualGlobalFile = (): string =>
  join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore');

/** The ignore files that bear on one folder, innermost first. They serve where git cannot be asked. */
export class IgnoreRules {
  private constructor(private readonly layers: Layer[]) {}

  /** Inside a repository, the files of the folders above count too: that is where `.env` is usually listed. */
  static of(folder: string, globalFile = usualGlobalFile()): IgnoreRules {
    const root = repositoryOf(folder);
    if (root === undefined) return new IgnoreRules([]).enter(folder);
    const chain = [folder];
    for (let step = folder; step !== root; step = dirname(step)) chain.unshift(dirname(step));
    const layers = [excludeFileOf(root), resolve(root, globalFile)].flatMap((file) => layerOf(root, file));
    return chain.reduce((rules, step) => rules.enter(step), new IgnoreRules(layers));
  }

  ignores(path: string, isFolder: boolean): boolean {
    for (const { folder, patterns } of this.layers) {
      const { ignored, unignored } = patterns.test(relative(folder, path) + (isFolder ? '/' : ''));
      if (ignored || unignored) return ignored;
    }
    return false;
  }

  /** A folder that is shipped although an outer file lists it must not hide its contents through that line. */
  enter(path: string): IgnoreRules {
    const outer = this.layers.map((layer) => {
      const inner = relative(layer.folder, path);
      if (!inner || !layer.patterns.ignores(`${inner}/`)) return layer;
      const literal = inner.replace(/[\\*?[\]]/g, '\\$&');
      return { ...layer, patterns: noPatterns().add(layer.patterns).add(`!/${literal}/`) };
    });
    return new IgnoreRules([...layerOf(path, join(path, '.gitignore')), ...outer]);
  }
}
