import fc from 'fast-check';
import { z } from 'zod';

const AWKWARD = [
  ...['', 'a', '\0', '\ud800', '*', '>', '../..', "'; --", 'x'.repeat(5000), '0'.repeat(64), 'constructor'],
  ...[-1, 0, 1, 0.5, 2 ** 31, 2 ** 53 - 1, 1e308, null, true, [], [null], [[]], {}, { ['__proto__']: 1 }],
];

function fieldsOf(schema: z.ZodType): string[] {
  return Object.keys(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }).properties ?? {});
}

/** Seeded values, most with the schema's own field names, so that they get past the first check. */
export function garbageFor(schema: z.ZodType, seed: number, count: number, fixed: object = {}): unknown[] {
  const value = fc.oneof(
    { arbitrary: fc.constantFrom(...AWKWARD), weight: 4 },
    fc.jsonValue({ maxDepth: 2 }),
  );
  const fields = Object.fromEntries(fieldsOf(schema).map((field) => [field, value]));
  const shaped = fc.record(fields, { requiredKeys: [] }).map((record) => ({ ...record, ...fixed }));
  return fc.sample(fc.oneof({ arbitrary: shaped, weight: 3 }, value), { seed, numRuns: count });
}

/** Seeded bytes that are not JSON, whatever follows their first. */
export function noise(seed: number, count: number): Buffer[] {
  const starts = fc.constantFrom('{"input":[', '\0', '\u001f\u008b', '}');
  const bytes = fc.tuple(starts, fc.uint8Array({ maxLength: 300 }));
  return fc
    .sample(bytes, { seed, numRuns: count })
    .map(([start, rest]) => Buffer.concat([Buffer.from(start, 'latin1'), rest]));
}
