import { z } from 'zod';
import { LIMITS } from './limits.js';
import { labelKey, labelValue } from './names.js';

/** Equal and not equal are `in` and `notin` with one value. `notin` also matches a node without the label. */
export const selectorTerm = z.strictObject({
  key: labelKey,
  operator: z.enum(['in', 'notin']),
  values: z.array(labelValue).min(1).max(1024),
});
export type SelectorTerm = z.infer<typeof selectorTerm>;

/** Every node carries its own name under this label. */
export const NODE_NAME_LABEL = 'berth.dev/node';

const COMPARISON = /^([^\s=!]+)\s*(==?|!=)\s*([^\s=]*)$/;
const MEMBERSHIP = /^(\S+)\s+(in|notin|not\s+in)\s*\(([^()]+)\)$/i;

function readTerm(typed: string): SelectorTerm | undefined {
  const [, key = '', operator = '', values = ''] = COMPARISON.exec(typed) ?? MEMBERSHIP.exec(typed) ?? [];
  return selectorTerm.safeParse({
    key,
    operator: /^(!|not)/i.test(operator) ? 'notin' : 'in',
    values: values.split(',').map((value) => value.trim()),
  }).data;
}

/** Splits at the commas that are outside parentheses. */
function splitTerms(typed: string): string[] {
  return (typed.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((term) => term.trim());
}

/** `zone=a`, `zone!=a`, `zone in (a,b)`, `zone notin (a,b)`: a list of them, or joined by commas. */
export const selectorInput = z
  .union(
    [z.string().max(16_384), z.array(z.string().max(16_384)).max(LIMITS.entries)],
    'expected a selector such as "zone=a", or a list of them',
  )
  .transform((typed, context): SelectorTerm[] => {
    const terms = [typed].flat().flatMap(splitTerms);
    if (terms.length > LIMITS.entries) context.addIssue(`must have at most ${LIMITS.entries} terms`);
    return terms.flatMap((term) => {
      const read = readTerm(term);
      if (!read)
        context.addIssue(
          `expected key=value, key!=value, "key in (a,b)" or "key notin (a,b)", got ${JSON.stringify(term)}`,
        );
      return read ?? [];
    });
  });

export function formatSelectorTerm({ key, operator, values }: SelectorTerm): string {
  if (values.length === 1) return `${key}${operator === 'in' ? '=' : '!='}${values.join()}`;
  return `${key} ${operator} (${values.join()})`;
}
