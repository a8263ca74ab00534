// Joins each program's compiled modules into a few chunks. Node spends most of a start finding, reading and
// compiling the thousand small files of Nest, TypeORM and zod. The chunks are CommonJS, because only that can
// start from V8's code cache on Node 20: see load-chunk.js.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build, parseSync } from 'vite';
import { SMALL_HEAP } from '#local-cluster';
import { deferSchemas } from './defer-schemas.js';

const PROGRAMS = ['gcs', 'scheduler', 'worker-gateway', 'autoscaler', 'worker', 'cli'];
/** What libraries load only when it is installed or asked for. */
const OPTIONAL = new Set(['@grpc/proto-loader', 'bufferutil', 'utf-8-validate', 'pg-native']);
const root = join(import.meta.dirname, '..');
const outDir = join(root, 'dist/programs');

const input = {
  ...Object.fromEntries(PROGRAMS.map((name) => [name, join(root, `dist/apps/${name}/main.js`)])),
  'gcs-front': join(root, 'dist/apps/gcs/front/main.js'),
  slurm: join(root, 'dist/apps/cli/slurm/main.js'),
  supervisor: join(root, 'dist/libs/local-cluster/supervisor-main.js'),
};

/** Berth's modules find other programs and files from where they were compiled to. */
const keepLocations = {
  name: 'keep-locations',
  transform: {
    filter: { id: /\/dist\/(apps|libs)\//, code: 'import.meta.url' },
    handler: (code, file) =>
      code.replaceAll(
        'import.meta.url',
        `new URL(${JSON.stringify(relative(outDir, file))}, String(import.meta.url)).href`,
      ),
  },
};

/** The front of gcs takes a few plain modules from libraries whose others would bring Nest and TypeORM with them. */
const dropUnused = {
  name: 'drop-unused',
  transform: {
    filter: { id: /\/dist\/libs\/(bus|event-store|service)\// },
    handler: () => ({ moduleSideEffects: false }),
  },
};

/** `z` brings zod's messages in every language. It imports the English ones by themselves. */
const dropLocales = {
  name: 'drop-locales',
  load: { filter: { id: /\/zod\/v4\/locales\/index\.js$/ }, handler: () => 'export {};' },
};

/** To learn whether it runs on Cloudflare, pg makes a `Response`, for which Node 20 loads all of `fetch`. */
const skipCloudflareProbe = {
  name: 'skip-cloudflare-probe',
  transform: {
    filter: { id: /\/pg\/lib\/stream\.js$/ },
    handler: (code) => code.replace("typeof Response === 'function'", 'false'),
  },
};

/** What follows an entry's imports becomes the function `main`, so that it may await, and loading it runs nothing. */
const exportMain = {
  name: 'export-main',
  transform: {
    filter: { id: /\/dist\/(apps|libs)\/.*main\.js$/ },
    handler(code, file) {
      if (!Object.values(input).includes(file)) return null;
      const bodyAt = parseSync(file, code).module.staticImports.at(-1)?.end ?? 0;
      return `${code.slice(0, bodyAt)}\nexport async function main() {${code.slice(bodyAt)}\n}`;
    },
  },
};

/** `import()` becomes `__import()`, which the loader supplies. */
const importThroughLoader = {
  name: 'import-through-loader',
  renderChunk(code, { fileName }) {
    if (!code.includes('import(')) return null;
    const places = parseSync(fileName, code).module.dynamicImports.map(({ start }) => start);
    return places.sort((a, b) => b - a).reduce((text, at) => `${text.slice(0, at)}__${text.slice(at)}`, code);
  },
};

const { output } = await build({
  configFile: false,
  root,
  logLevel: 'error',
  plugins: [
    keepLocations,
    dropUnused,
    dropLocales,
    skipCloudflareProbe,
    exportMain,
    deferSchemas,
    importThroughLoader,
  ],
  ssr: { noExternal: true },
  build: {
    ssr: true,
    outDir,
    target: 'node20',
    reportCompressedSize: false,
    license: { fileName: 'licenses.md' },
    rolldownOptions: {
      input,
      preserveEntrySignatures: 'allow-extension',
      external: (id) => OPTIONAL.has(id),
      output: {
        format: 'cjs',
        strict: true,
        entryFileNames: '[name]-[hash].cjs',
        chunkFileNames: '[name]-[hash].cjs',
        // One other character in a chunk doubles the memory that its text takes, and slows reading it.
        minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
        keepNames: true,
        comments: { legal: true, jsdoc: false },
      },
    },
  },
});

copyFileSync(join(root, 'scripts/load-chunk.js'), join(outDir, 'load-chunk.js'));
for (const { name, fileName } of output.filter(({ isEntry }) => isEntry))
  writeFileSync(
    join(outDir, `${name}.js`),
    `import { loadChunk } from './load-chunk.js';\n\nawait loadChunk('${fileName}').main();\n`,
  );

// What a job that came through sbatch runs on its nodes.
const { COMMANDS, scriptOf } = await import(join(root, 'dist/apps/cli/slurm/commands.js'));
mkdirSync(join(outDir, 'slurm/bin'), { recursive: true });
for (const name of ['job.bash', 'task.bash'])
  copyFileSync(join(root, 'apps/cli/slurm/node', name), join(outDir, 'slurm', name));
for (const name of Object.keys(COMMANDS))
  writeFileSync(join(outDir, 'slurm/bin', name), scriptOf(name), { mode: 0o755 });

const script = `const loader = await import('./load-chunk.js'); loader.loadAllChunks(); loader.saveCodeCache();`;
const saving = ['--input-type=module', '--eval', script];
for (const flags of [[], [SMALL_HEAP]])
  execFileSync(process.execPath, [...flags, ...saving], { cwd: outDir });
