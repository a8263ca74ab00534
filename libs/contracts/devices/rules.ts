import { z } from 'zod';

type Context = z.core.$RefinementCtx;

export function complain(context: Context, path: PropertyKey[], message: string): void {
  context.addIssue({ code: 'custom', path, message });
}

/** A check that exactly one of these fields is set; as in Kubernetes, an empty list is not set. */
export function exactlyOne<Field extends string>(...fields: Field[]) {
  return (value: Partial<Record<Field, unknown>>, context: Context): void => {
    const set = fields.map((field) => value[field]).filter((it) => it !== undefined);
    if (set.filter((it) => !Array.isArray(it) || it.length > 0).length !== 1)
      complain(context, [], `set exactly one of ${fields.join(', ')}`);
  };
}

/** A check that no two items of a list have the same value in this field. */
export function unique<Field extends string>(field: Field) {
  return (items: Record<Field, string>[], context: Context): void => {
    const seen = new Set<string>();
    for (const [index, item] of items.entries()) {
      if (seen.has(item[field])) complain(context, [index, field], `${item[field]} appears twice`);
      seen.add(item[field]);
    }
  };
}

/** Kubernetes measures text in UTF-8 bytes. */
export function textUpTo(maxBytes: number): z.ZodString {
  const encoder = new TextEncoder();
  return z.string().refine((text) => encoder.encode(text).length <= maxBytes, `at most ${maxBytes} bytes`);
}
