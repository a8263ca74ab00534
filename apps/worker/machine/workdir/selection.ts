import { createContext, Script } from 'node:vm';
import picomatch from 'picomatch';

/** A glob such as `*a*a*a*a*a*a*b` can take hours on one name, on the thread that renews every task's lease. */
const MATCH_TIMEOUT_MS = 1000;
const BYTECODE = /(^|\/)__pycache__($|\/[^/]*\.pyc$)/;

/** `excluded` holds for all below it too. A folder that is `unmatched` may hold what is `wanted`. */
export type Verdict = 'wanted' | 'unmatched' | 'excluded';

/** As in .gitignore, a glob with no slash but at its end matches at any depth, and a folder takes all below it. */
function compile(glob: string): RegExp[] {
  const trimmed = glob.replace(/\/+$/, '');
  if (trimmed === '' || trimmed === '.') return [/^/];
  const anchored = trimmed.includes('/') ? trimmed.replace(/^(\.?\/)+/, '') : `**/${trimmed}`;
  const options = { dot: true, nonegate: true, posix: true, flags: 's' };
  // A name such as `plot (1).png` also stands for itself.
  const literal = anchored.replace(/[()[\]{}|+@!]/g, '\\$&');
  return [...new Set([anchored, literal])]
    .flatMap((pattern) => [pattern, `${pattern}/**`])
    .map((pattern) => picomatch.makeRe(pattern, options));
}

/** Which paths a job's `collect` globs ask for. */
export class Selection {
  private readonly included: RegExp[];
  private readonly excluded: RegExp[];
  private readonly wantsBytecode: boolean;
  private readonly guard: { script: Script; context: object } | undefined;

  constructor(globs: string[] = []) {
    const including = globs.filter((glob) => !glob.startsWith('!'));
    this.included = including.flatMap(compile);
    this.excluded = globs.flatMap((glob) => (glob.startsWith('!') ? compile(glob.slice(1)) : []));
    this.wantsBytecode = including.some((glob) => /__pycache__|\.pyc/.test(glob));
    if (globs.length > 0) this.guard = { script: new Script('judge()'), context: createContext() };
  }

  judge(paths: string[]): Verdict[] {
    const judge = (): Verdict[] => paths.map((path) => this.verdictOf(path));
    if (!this.guard) return judge();
    const { script, context } = this.guard;
    try {
      return script.runInContext(Object.assign(context, { judge }), {
        timeout: MATCH_TIMEOUT_MS,
      }) as Verdict[];
    } catch (error) {
      throw new Error('the collect globs take too long to match', { cause: error });
    }
  }

  private verdictOf(path: string): Verdict {
    const matches = (pattern: RegExp): boolean => pattern.test(path);
    if (this.excluded.some(matches)) return 'excluded';
    if (!this.wantsBytecode && BYTECODE.test(path)) return 'unmatched';
    return this.included.length === 0 || this.included.some(matches) ? 'wanted' : 'unmatched';
  }
}
