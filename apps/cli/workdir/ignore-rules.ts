import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ignore, { type Ignore } from 'ignore';

interface Layer {
  folder: string;
  patterns: Ignore;
}

const noPatterns = (): Ignore => ignore({ ignorecase: false, allowRelativePaths: true });

function layerOf(folder: string, file: string): Layer[] {
  if (!existsSync(file) || !statSync(file).isFile()) return [];
  return [{ folder, patterns: noPatterns().add(readFileSync(file, 'utf8')) }];
}

/** The .gitignore files that bear on one folder, innermost first. */
export class IgnoreRules {
  private constructor(private readonly layers: Layer[]) {}

  /** Inside a repository, the files of the folders above count too: that is where `.env` is usually listed. */
  static of(folder: string): IgnoreRules {
    const chain = [folder];
    for (let top = folder; !existsSync(join(top, '.git')); top = dirname(top)) {
      if (top === dirname(top)) return new IgnoreRules([]).enter(folder);
      chain.unshift(dirname(top));
    }
    const [root = folder] = chain;
    const excluded = new IgnoreRules(layerOf(root, join(root, '.git/info/exclude')));
    return chain.reduce((rules, step) => rules.enter(step), excluded);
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
