import {
  Composer,
  CST,
  isAlias,
  isMap,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  Parser,
  type Document,
  type Node,
} from 'yaml';
import { formatBytes, LIMITS } from '#contracts';

/** A fault at an offset in the text. */
export class YamlError extends Error {
  constructor(
    readonly offset: number,
    message: string,
    readonly isSyntax = false,
  ) {
    super(message);
  }
}

const TOO_DEEP = `nests deeper than ${LIMITS.nesting} levels`;
const TOO_MANY = `has more than ${LIMITS.manifestValues} keys and values`;
const VALUE_STARTS = new Set<ReturnType<typeof CST.tokenType>>([
  'scalar',
  'single-quoted-scalar',
  'double-quoted-scalar',
  'alias',
  'flow-map-start',
  'flow-seq-start',
]);

/** The library composes by recursion and a whole document at once, so depth and size are checked before that. */
function* tokensOf(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let values = 0;
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document, and the scalar being read.
    if (parser.stack.length > LIMITS.nesting + 2) throw new YamlError(parser.offset, TOO_DEEP);
    if (VALUE_STARTS.has(CST.tokenType(lexeme)) && ++values > LIMITS.manifestValues)
      throw new YamlError(parser.offset, TOO_MANY);
  }
  yield* parser.end();
}

interface Anchored {
  node: unknown;
  values: number;
  bytes: number;
}

/**
 * Puts in the place of each alias the node that it stands for, and measures what that comes to without copying it.
 * The library would search all earlier aliases for each one.
 */
class Expansion {
  private values = 0;
  private bytes = 0;
  private readonly anchors = new Map<string, Anchored>();

  expand(document: Document): void {
    this.anchors.clear();
    this.visit(document.contents);
  }

  /** Gives the node that is to take this one's place. */
  private visit(node: unknown): unknown {
    if (!node) return node;
    if (isPair(node)) {
      node.key = this.visit(node.key);
      node.value = this.visit(node.value);
      return node;
    }
    const { anchor, range } = node as Node;
    const offset = range?.[0] ?? 0;
    if (isAlias(node)) {
      const anchored = this.anchors.get(node.source);
      if (!anchored) throw new YamlError(offset, `*${node.source} refers to no anchor that ends before it`);
      this.count(offset, anchored.values, anchored.bytes);
      return anchored.node;
    }
    const { values, bytes } = this;
    if (anchor) this.anchors.delete(anchor);
    this.count(offset, 1, isScalar(node) ? String(node.value).length : 0);
    if (isMap(node)) checkKeys(node.items);
    if (isMap(node) || isSeq(node)) node.items = node.items.map((item) => this.visit(item));
    if (anchor) this.anchors.set(anchor, { node, values: this.values - values, bytes: this.bytes - bytes });
    return node;
  }

  private count(offset: number, values: number, bytes: number): void {
    if ((this.values += values) > LIMITS.manifestValues)
      throw new YamlError(offset, `${TOO_MANY}, once its aliases are written out`);
    if ((this.bytes += bytes) > LIMITS.appliedBytes)
      throw new YamlError(offset, `its aliases expand to more than ${formatBytes(LIMITS.appliedBytes)}`);
  }
}

/** The library's own check compares every key with every other. */
function checkKeys(pairs: { key: unknown }[]): void {
  const seen = new Set<unknown>();
  for (const { key } of pairs) {
    if (!isScalar(key)) continue;
    if (seen.has(key.value)) throw new YamlError(key.range?.[0] ?? 0, `${key.source}: is given twice`);
    seen.add(key.value);
  }
}

/** The documents of a YAML or JSON text, each within the limits and so safe to convert. */
export function* documentsOf(text: string): Generator<Document> {
  const expansion = new Expansion();
  const composer = new Composer({ merge: true, uniqueKeys: false, stringKeys: true, logLevel: 'error' });
  for (const document of composer.compose(tokensOf(text))) {
    const [fault] = [
      ...document.errors,
      ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED'),
    ];
    if (fault) throw new YamlError(fault.pos[0], fault.message, true);
    expansion.expand(document);
    yield document;
  }
}
