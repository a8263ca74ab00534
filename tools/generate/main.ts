/** Rewrites every generated file. With `--check` it only names the stale ones, and fails if there are any. */
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { format, resolveConfig } from 'prettier';
import { apiDocuments } from './api/documents.js';
import { cliReference } from './cli-reference.js';
import { ROOT, type Generated, type Generator } from './generator.js';
import { settingsReference } from './settings-reference.js';

const GENERATORS: Generator[] = [cliReference, settingsReference, apiDocuments];

function merged(before: string, { path, text, section }: Generated): string {
  if (!section) return text;
  const marks = new RegExp(`(<!-- generated: ${section} -->)[^]*(<!-- end: ${section} -->)`);
  if (!marks.test(before)) throw new Error(`${path} lacks the marks of its section "${section}"`);
  return before.replace(marks, (_, start: string, end: string) => `${start}\n\n${text}\n\n${end}`);
}

const { check } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
for (const generate of GENERATORS) {
  for (const generated of await generate()) {
    const filepath = join(ROOT, generated.path);
    const before = existsSync(filepath) ? readFileSync(filepath, 'utf8') : '';
    const after = await format(merged(before, generated), { ...(await resolveConfig(filepath)), filepath });
    if (after === before) continue;
    if (check) {
      console.error(`${generated.path} is stale; run "npm run generate"`);
      process.exitCode = 1;
    } else {
      writeFileSync(filepath, after);
      console.log(`wrote ${generated.path}`);
    }
  }
}
