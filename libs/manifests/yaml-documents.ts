import {
  Composer,
  isAlias,
  isMap,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  Parser,
  type CST,
  type Document,
  type Node,
} from 'yaml';
import { LIMITS } from '#contracts';

/** A fault at an offset in the text. */
export class YamlError extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

const TOO_DEEP = `nests deeper than ${LIMITS.nesting} levels`;

/** The library composes by recursion, so depth is checked while it still only stacks tokens. */
function* tokensOf(text: string): Generator<CST.Token> {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document, and the scalar being read.
    if (parser.stack.length > LIMITS.nesting + 2) throw new YamlError(parser.offset, TOO_DEEP);
  }
  yield* parser.end();
}

/** Measures what documents would be with every alias written out, without writing them out. */
class Expansion {
  private aliases = 0;
  private totalBytes = 0;
  private readonly anchors = new Map<string, number>();

  check(document: Document): void {
    this.anchors.clear();
    this.visit(document.contents);
  }

  private visit(node: unknown): void {
    if (isPair(node)) return [node.key, node.value].forEach((part) => this.visit(part));
    if (!node) return;
    const { anchor, range } = node as Node;
    const offset = range?.[0] ?? 0;
    const before = this.totalBytes;
    if (anchor) this.anchors.delete(anchor);
    if (isAlias(node)) {
      const sizeBytes = this.anchors.get(node.source);
      if (sizeBytes === undefined)
        throw new YamlError(offset, `*${node.source} refers to no anchor that ends before it`);
      if (++this.aliases > LIMITS.yamlAliases)
        throw new YamlError(offset, `has more than ${LIMITS.yamlAliases} aliases`);
      this.totalBytes += sizeBytes;
    } else this.totalBytes += 1 + (isScalar(node) ? String(node.value).length : 0);
    if (this.totalBytes > LIMITS.manifestBytes)
      throw new YamlError(offset, 'its aliases expand to more than a file may hold');
    if (isMap(node)) checkKeys(node.items);
    if (isMap(node) || isSeq(node)) node.items.forEach((item) => this.visit(item));
    if (anchor) this.anchors.set(anchor, this.totalBytes - before);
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
    if (fault) throw new YamlError(fault.pos[0], fault.message);
    expansion.check(document);
    yield document;
  }
}
