import { INPUT_SUFFIX, type Schema } from './schemas.js';

type Definitions = Record<string, Schema>;
type Part = Schema | boolean | undefined;

const LOWER_BOUNDS = ['minimum', 'exclusiveMinimum', 'minLength', 'minItems'] as const;
const UPPER_BOUNDS = ['maximum', 'exclusiveMaximum', 'maxLength', 'maxItems'] as const;

function resolved(part: Part, definitions: Definitions): Schema {
  if (typeof part !== 'object') return {};
  return part.$ref ? resolved(definitions[part.$ref.split('/').at(-1) ?? ''], definitions) : part;
}

function valuesOf(schema: Schema): unknown[] | undefined {
  return schema.const === undefined ? schema.enum : [schema.const];
}

/**
 * Compares what one side may send with what the other expects. For an input the old caller sends and the
 * new server reads; for everything else the new server sends and the old consumer reads.
 */
class Comparison {
  constructor(
    private readonly sent: Definitions,
    private readonly read: Definitions,
    private readonly isInput: boolean,
  ) {}

  *faults(sentPart: Part, readPart: Part, path: string): Generator<string> {
    const sent = resolved(sentPart, this.sent);
    const read = resolved(readPart, this.read);
    const sentOptions = sent.anyOf ?? sent.oneOf;
    const readOptions = read.anyOf ?? read.oneOf;
    if (sentOptions) for (const option of sentOptions) yield* this.faults(option, read, path);
    else if (readOptions) {
      const tried = readOptions.map((option) => [...this.faults(sent, option, path)]);
      yield* tried.sort((a, b) => a.length - b.length)[0] ?? [];
    } else {
      yield* this.valueFaults(sent, read, path);
      yield* this.fieldFaults(sent, read, path);
      if (read.items && sent.type === 'array')
        yield* this.faults(sent.items as Part, read.items as Part, `${path}[]`);
    }
  }

  private *valueFaults(sent: Schema, read: Schema, path: string): Generator<string> {
    const accepted = [read.type ?? []]
      .flat()
      .flatMap((type) => (type === 'number' ? [type, 'integer'] : type));
    if (read.type && ![sent.type ?? ''].flat().every((type) => accepted.includes(type)))
      yield `${path}: its type changed`;
    const known = valuesOf(read);
    if (known && !valuesOf(sent)?.every((value) => known.includes(value)))
      yield `${path}: ${this.isInput ? 'a value is no longer accepted' : 'has a new value'}`;
    const changed = [
      ...LOWER_BOUNDS.filter((bound) => Number(sent[bound] ?? -Infinity) < Number(read[bound] ?? -Infinity)),
      ...UPPER_BOUNDS.filter((bound) => Number(sent[bound] ?? Infinity) > Number(read[bound] ?? Infinity)),
      ...(['pattern', 'format'] as const).filter(
        (rule) => read[rule] !== undefined && read[rule] !== sent[rule],
      ),
    ];
    for (const rule of changed) yield `${path}: its ${rule} changed`;
    if (
      this.isInput &&
      sent.default !== undefined &&
      JSON.stringify(sent.default) !== JSON.stringify(read.default)
    )
      yield `${path}: its default changed`;
  }

  private *fieldFaults(sent: Schema, read: Schema, path: string): Generator<string> {
    const [old, now] = this.isInput ? [sent, read] : [read, sent];
    for (const field of Object.keys(old.properties ?? {})) {
      if (!now.properties?.[field]) yield `${path}.${field}: was removed`;
      else yield* this.faults(sent.properties?.[field], read.properties?.[field], `${path}.${field}`);
    }
    for (const field of read.required ?? []) {
      if (now.properties?.[field] && !sent.required?.includes(field))
        yield `${path}.${field}: became ${this.isInput ? 'required' : 'optional'}`;
    }
    if (sent.additionalProperties && read.additionalProperties === false)
      yield `${path}: takes no other fields`;
    if (sent.additionalProperties)
      yield* this.faults(sent.additionalProperties, read.additionalProperties, `${path}.*`);
    if (read.propertyNames) yield* this.faults(sent.propertyNames, read.propertyNames, `${path} (keys)`);
  }
}

/** What would break a caller or consumer that was written against the baseline. */
export function breakingChanges(baseline: Definitions, current: Definitions): string[] {
  return Object.entries(baseline).flatMap(([name, old]) => {
    const now = current[name];
    if (!now) return [`${name}: was removed`];
    return name.endsWith(INPUT_SUFFIX)
      ? [...new Comparison(baseline, current, true).faults(old, now, name)]
      : [...new Comparison(current, baseline, false).faults(now, old, name)];
  });
}
