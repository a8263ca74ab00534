// A plugin of the bundler. Building all the schemas of `libs/contracts` takes longer than all else that a command
// does, and most programs use few of them. So in their chunk each constant that is made with zod becomes a function
// that makes it at its first use, and so does each entry of a table of them, such as `commands`. The contracts
// have no side effects, so only the moment changes.
import { analyze } from 'eslint-scope';
import { parseSync } from 'vite';

const ZOD = 'require_zod';

const within = (inner, outer) => inner.start >= outer.start && inner.end <= outer.end;

/** The chunk's own names that are made with zod, directly or through others of them. */
function madeWithZod(variables) {
  const found = new Set(variables.filter(({ name }) => name === ZOD));
  for (const { references } of found)
    for (const { identifier } of references)
      for (const user of variables) if (within(identifier, user.defs[0].node)) found.add(user);
  return [...found].filter(({ name }) => name !== ZOD);
}

const isComputedConstant = ({ defs: [{ type, node }], references }) =>
  type === 'Variable' &&
  node.id.type === 'Identifier' &&
  /^(Call|New|Object|Array|Member)Expression$/.test(node.init?.type) &&
  references.every((reference) => reference.init || reference.isReadOnly());

/** Where `{ name }` stands for `{ name: name }`. */
function shorthandsIn(node, found = new Set()) {
  if (node.shorthand) found.add(node.start);
  for (const child of Object.values(node)) if (child && typeof child === 'object') shorthandsIn(child, found);
  return found;
}

/** Each edit puts a text at a place, or in the place of what lies from there to an end. */
function* editsOf({ name, defs: [{ node }], references }, shorthands, once) {
  const { init } = node;
  yield { at: init.start, text: `() => ${once()}` };
  const entries = init.type === 'ObjectExpression' ? init.properties : [];
  for (const { start, key, value, computed } of entries) {
    if (computed || value?.type !== 'CallExpression') continue;
    yield { at: start, end: value.start, text: `get ${key.name ?? key.raw}() { return ${once()}` };
    yield { at: value.end, text: ') }' };
  }
  yield { at: init.end, text: ')' };
  for (const { identifier, init: isDeclaration } of references) {
    const label = shorthands.has(identifier.start) ? `${name}: ` : '';
    if (!isDeclaration) yield { at: identifier.start, end: identifier.end, text: `${label}${name}()` };
  }
}

export const deferSchemas = {
  name: 'defer-schemas',
  renderChunk(code, { fileName, moduleIds }) {
    const own = moduleIds.filter((id) => /\/dist\/(apps|libs)\//.test(id));
    if (own.length === 0 || !own.every((id) => id.includes('/dist/libs/contracts/'))) return null;
    const { program } = parseSync(fileName, code, { range: true, preserveParens: false });
    const scopes = analyze(program, { ecmaVersion: 2024, sourceType: 'module' });
    const { variables } = scopes.acquire(program, true);
    const shorthands = shorthandsIn(program);
    let slots = 0;
    const once = () => `(__made[${slots++}] ??= `;
    const edits = madeWithZod(variables)
      .filter(isComputedConstant)
      .flatMap((variable) => [...editsOf(variable, shorthands, once)])
      .concat({ at: program.body.find(({ directive }) => !directive).start, text: 'const __made = {};\n' })
      .sort((a, b) => a.at - b.at || (a.end ?? a.at) - (b.end ?? b.at));
    let [text, from] = ['', 0];
    for (const { at, end = at, text: put } of edits) [text, from] = [text + code.slice(from, at) + put, end];
    return text + code.slice(from);
  },
};
