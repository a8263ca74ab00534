import { LINE, variableOf } from '#contracts';

/** What a job's text asks of its rows. It tells a table from a list, and a header from a title. */
export interface Uses {
  /** It has `{}`, or that value's variable. */
  readonly hasLine: boolean;
  /** Of the columns that it seems to name. */
  readonly variables: ReadonlySet<string>;
}

/** The columns of a grid are not the file's. */
export function usesOf(texts: unknown, gridColumns: readonly string[] = []): Uses {
  const text = JSON.stringify(texts);
  const placeholders = text.matchAll(/(?<![${])\{(|[\p{L}\p{N}_][^{}"'$,:;]*)\}/gu);
  const variables = new Set([
    ...Array.from(placeholders, ([, name = '']) => variableOf(name)),
    ...(text.match(/BERTH_PARAM\w*/g) ?? []),
  ]);
  for (const column of gridColumns) variables.delete(variableOf(column));
  return { hasLine: variables.delete(variableOf(LINE)), variables };
}
