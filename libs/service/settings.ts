import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { BerthError, durationMs, parse } from '#contracts';

/** Marks a setting that may also be given as `<NAME>_FILE`, the path of a file that holds it. */
export function secret<S extends z.ZodType>(schema: S, description: string): S {
  return schema.meta({ description, secret: true });
}

export function wholeNumber(min: number, max: number): z.ZodType<number, string> {
  const rule = `must be a whole number from ${min} to ${max}`;
  return z.string().regex(/^\d+$/, rule).transform(Number).pipe(z.number().min(min, rule).max(max, rule));
}

export const positiveDurationMs = durationMs.refine((amount) => amount > 0, 'must be above zero');

/** A path; the setting's value is the file's text. */
export const fileText = z.string().transform((path, context) => {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    context.addIssue({ code: 'custom', message: (error as Error).message });
    return z.NEVER;
  }
});

/** Reads each of the schema's fields from the variable of that name. An empty variable counts as unset. */
export function readSettings<S extends z.ZodObject>(schema: S, environment: NodeJS.ProcessEnv): z.output<S> {
  const given: Record<string, string> = {};
  for (const [name, field] of Object.entries<z.ZodType>(schema.shape)) {
    let value = environment[name]?.trim();
    const file = `${name}_FILE`;
    if (field.meta()?.secret && environment[file]) {
      if (value) throw new BerthError('invalid', `${name}: set either this or ${file}, not both`);
      value = parse(z.object({ [file]: fileText }), { [file]: environment[file] })[file]?.trim();
      if (!value) throw new BerthError('invalid', `${file}: the file is empty`);
    }
    if (value) given[name] = value;
  }
  return parse(schema, given);
}
