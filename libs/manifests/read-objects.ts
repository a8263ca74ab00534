import { isMap, isScalar, isSeq, LineCounter, visit, type Document, type Node } from 'yaml';
import { BerthError, condition } from '#contracts';
import { documentsOf, YamlError } from './yaml-documents.js';

export interface SourcedObject {
  value: Record<string, unknown>;
  /** Such as `jobs.yaml:12 (document 2, item 3)`. */
  origin: string;
}

const TEXT_FIELDS = new Set([
  'command',
  'shell',
  'env',
  'name',
  'project',
  'parent',
  'group',
  'labels',
  'parameters',
  'gpuModel',
  'collect',
  'output',
  'signal',
  ...condition.options,
  'each',
  'grid',
]);

function partsOf(node: unknown): unknown[] {
  if (isMap(node)) return node.items.map((pair) => pair.value);
  return isSeq(node) ? node.items : [node];
}

/** In `command: [sleep, 10]` and `env: {VERSION: 1.10}` people mean the text as they typed it. */
function keepTypedText(document: Document): void {
  visit(document, {
    Map(_key, map) {
      // Kubernetes objects have fields of the same names, in which a number is a number.
      if (map.has('apiVersion')) return String(map.get('kind')).endsWith('List') ? undefined : visit.SKIP;
      for (const { key, value } of map.items) {
        if (!isScalar(key) || !TEXT_FIELDS.has(String(key.value))) continue;
        // `collect: false` is a switch.
        if (key.value === 'collect' && isScalar(value) && typeof value.value === 'boolean') continue;
        // The values of a sweep are one level deeper.
        for (const part of partsOf(value).flatMap(partsOf))
          if (isScalar(part) && /number|boolean/.test(typeof part.value)) part.value = part.source;
      }
      return undefined;
    },
    // These lists can be long, and hold no objects.
    Pair: (_key, { key }) => (isScalar(key) && TEXT_FIELDS.has(String(key.value)) ? visit.SKIP : undefined),
  });
}

/** What copying from a page or a chat leaves in a line, and the library reports as something else. */
const HIDDEN_CAUSES: [RegExp, string][] = [
  [/^ *\t/, 'this line is indented with a tab, and YAML takes only spaces'],
  [/\u00a0/, 'this line has a no-break space where YAML takes only a plain one'],
  [/^```/, 'remove the lines of backticks around the text'],
];

function hintAt(text: string, offset: number): string {
  const [line = ''] = text.slice(text.lastIndexOf('\n', offset - 1) + 1).split('\n', 1);
  const [, cause] = HIDDEN_CAUSES.find(([pattern]) => pattern.test(line)) ?? [];
  return cause ? `; ${cause}` : '';
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A key with nothing after it is a field that was left out. */
function withoutBlanks(value: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(value).filter(([, field]) => field !== null));
}

/** In `{after: a, b}` the comma ends the field, and `b` would pass for one that was left out. */
function checkCommas(node: unknown, origin: string): void {
  const stray = isMap(node) ? node.items.find(({ value }) => value === null) : undefined;
  if (stray)
    throw new BerthError(
      'invalid',
      `${origin}: ${String(stray.key)} has no value; inside { }, put a list in [ ] and text with commas in quotes`,
    );
}

function itemsOf(value: unknown): unknown[] | undefined {
  if (Array.isArray(value)) return value;
  return isRecord(value) && String(value.kind).endsWith('List') && Array.isArray(value.items)
    ? value.items
    : undefined;
}

/** Every object in a file: its documents, their lists, and the items of `kind: List`. */
export function readObjects(file: string, saved: string): SourcedObject[] {
  // YAML counts a lone CR as a line break, but the library does not.
  const text = saved.replace(/\r\n?/g, '\n');
  const lines = new LineCounter();
  for (const { index } of text.matchAll(/(?<=^|\n)/g)) lines.addNewLine(index);
  const at = (offset = 0): string => `${file}:${lines.linePos(offset).line}`;
  const objects: SourcedObject[] = [];
  let number = 0;
  let start: number | undefined;
  try {
    for (const document of documentsOf(text)) {
      number++;
      start = document.contents?.range?.[0];
      keepTypedText(document);
      const whole: unknown = document.toJS();
      if (whole === null) continue;
      const items = itemsOf(whole);
      const list = isMap(document.contents) ? document.contents.get('items') : document.contents;
      for (const [index, value] of (items ?? [whole]).entries()) {
        const node = items && isSeq(list) ? (list.items[index] as Node | undefined) : document.contents;
        const origin = `${at(node?.range?.[0])} (document ${number}${items ? `, item ${index + 1}` : ''})`;
        if (!isRecord(value))
          throw new BerthError('invalid', `${origin}: expected an object that has a kind`);
        checkCommas(node, origin);
        objects.push({ value: withoutBlanks(value), origin });
      }
    }
  } catch (error) {
    if (error instanceof BerthError) throw error;
    const { message } = error as Error;
    if (!(error instanceof YamlError)) throw new BerthError('invalid', `${at(start)}: ${message}`);
    throw new BerthError(
      'invalid',
      `${at(error.offset)}: ${message}${error.isSyntax ? hintAt(text, error.offset) : ''}`,
    );
  }
  return objects;
}
