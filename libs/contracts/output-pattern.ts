import { own, text } from './names.js';
import { Placeholders, type Row } from './sweeps/index.js';

const FIELDS = ['job', 'task', 'attempt', 'node', 'stream'] as const;
type Field = (typeof FIELDS)[number];

const PLACEHOLDER = /\{([^{}]*)\}/g;
const KNOWN = FIELDS.map((field) => `{${field}}`).join(', ');

const isField = (word: string): word is Field => FIELDS.some((field) => field === word);

/** A path such as `logs/{job}-{task}.log`. Without `{stream}`, both streams go to one file. */
export const outputPattern = text(4096)
  .min(1)
  .refine((pattern) => !pattern.endsWith('/'), 'must name a file, not a folder');

/** A sweep's pattern may also name its columns, but for those that are spelled as a field is. */
export function outputPatternProblem(pattern: string, columns: readonly string[] = []): string | undefined {
  const placeholders = new Placeholders(columns);
  const unknown = [...pattern.matchAll(PLACEHOLDER)].find(
    ([, word = '']) => !isField(word) && placeholders.columnOf(word) === undefined,
  );
  // Slurm's spelling would make one file, with that very name, for every job.
  const stray = unknown?.[0] ?? /%\d*[AaJjNx]/.exec(pattern)?.[0];
  return (
    stray && `${stray} stands for nothing; use ${[KNOWN, placeholders.list()].filter(Boolean).join(', ')}`
  );
}

export function fillOutputPattern(
  pattern: string,
  values: Record<Field, string | number>,
  row: Row = {},
): string {
  const placeholders = new Placeholders(Object.keys(row));
  return pattern.replace(PLACEHOLDER, (whole, word: string) => {
    if (isField(word)) return String(values[word]);
    const column = placeholders.columnOf(word);
    return column === undefined ? whole : (own(row, column) ?? '');
  });
}
