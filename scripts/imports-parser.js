// To find cycles, ESLint parses every file a second time, for its imports alone. This hands it only those.
import tseslint from 'typescript-eslint';
import { parseSync } from 'vite';

/** Each stays on its line. */
function importsOf(file, code) {
  const { staticImports, staticExports, dynamicImports } = parseSync(file, code).module;
  const passedOn = staticExports.filter(({ entries }) => entries.some(({ moduleRequest }) => moduleRequest));
  let [text, from] = ['', 0];
  for (const { start, end } of [...staticImports, ...passedOn, ...dynamicImports].sort(
    (a, b) => a.start - b.start,
  )) {
    if (start < from) continue;
    text += `${code.slice(from, start).replace(/[^\n]+/g, '')};${code.slice(start, end)}`;
    from = end;
  }
  return `${text};export {};`;
}

export const importsParser = {
  meta: { name: 'imports-parser' },
  parseForESLint: (code, options) =>
    tseslint.parser.parseForESLint(importsOf(options.filePath, code), options),
};
