// Copied into `dist/programs`, where it loads the bundles. Compiling them is about half of a program's start, and
// Node 20 keeps no compiled code. So the build saves what V8 compiled while it loaded them, and this hands that back.
import { createRequire } from 'node:module';

// Importing a module of Node's own would also load all that it otherwise loads on demand.
const require = createRequire(import.meta.url);
const fs = require('node:fs');
const { join } = require('node:path');
const { cachedDataVersionTag } = require('node:v8');
const { Script } = require('node:vm');

const folder = import.meta.dirname;
/** Compiled code suits only the same Node, with the same flags, on the same kind of processor. */
const cacheFolder = join(
  folder,
  'code-cache',
  `${process.version}-${process.arch}-${cachedDataVersionTag()}`,
);
const chunks = new Map();

const requireFromChunk = (name) => (/^\.\/[^/]+\.cjs$/.test(name) ? loadChunk(name.slice(2)) : require(name));
/** Code from a cache cannot use `import()` itself. */
const importFromChunk = (name, options) => import(name, options);

function compiledCodeOf(name) {
  try {
    return fs.readFileSync(join(cacheFolder, name));
  } catch {
    return undefined;
  }
}

export function loadChunk(name) {
  if (!chunks.has(name)) {
    const filename = join(folder, name);
    const parameters = 'exports, require, module, __filename, __dirname, __import';
    const source = `(function (${parameters}) {${fs.readFileSync(filename, 'utf8')}\n})`;
    const script = new Script(source, { filename, cachedData: compiledCodeOf(name) });
    const module = { exports: {} };
    chunks.set(name, { script, module });
    script.runInThisContext()(module.exports, requireFromChunk, module, filename, folder, importFromChunk);
  }
  return chunks.get(name).module.exports;
}

/** Loads every chunk, which starts no program. */
export function loadAllChunks() {
  fs.readdirSync(folder)
    .filter((name) => name.endsWith('.cjs'))
    .forEach(loadChunk);
}

/** Saves what this process has compiled of each chunk, where that is more than is saved. Others may be reading. */
export function saveCodeCache() {
  fs.mkdirSync(cacheFolder, { recursive: true });
  for (const [name, { script }] of chunks) {
    const [code, file] = [script.createCachedData(), join(cacheFolder, name)];
    if (code.length <= (compiledCodeOf(name)?.length ?? 0)) continue;
    fs.writeFileSync(`${file}.${process.pid}`, code);
    fs.renameSync(`${file}.${process.pid}`, file);
  }
}
