import { text } from './names.js';

const FIELDS = ['job', 'task', 'attempt', 'node', 'stream'] as const;
type Field = (typeof FIELDS)[number];

const PLACEHOLDER = /\{([^{}]*)\}/g;
const KNOWN = FIELDS.map((field) => `{${field}}`).join(', ');

const isField = (word: string): word is Field => FIELDS.some((field) => field === word);

/** A path such as `logs/{job}-{task}.log`. Without `{stream}`, both streams go to one file. */
export const outputPattern = text(4096)
  .min(1)
  .superRefine((pattern, context) => {
    const unknown = [...pattern.matchAll(PLACEHOLDER)].find(([, word = '']) => !isField(word))?.[0];
    // Slurm's spelling would make one file, with that very name, for every job.
    const stray = unknown ?? /%\d*[AaJjNx]/.exec(pattern)?.[0];
    if (stray) context.addIssue({ code: 'custom', message: `${stray} stands for nothing; use ${KNOWN}` });
    if (pattern.endsWith('/'))
      context.addIssue({ code: 'custom', message: 'must name a file, not a folder' });
  });

export function fillOutputPattern(pattern: string, values: Record<Field, string | number>): string {
  return pattern.replace(PLACEHOLDER, (whole, word: string) =>
    isField(word) ? String(values[word]) : whole,
  );
}
