// Joins each program's compiled modules into one file. Node spends most of a start finding and reading
// the thousand small files of Nest, TypeORM and zod.
import { join, relative } from 'node:path';
import { build } from 'vite';

const PROGRAMS = ['gcs', 'scheduler', 'worker-gateway', 'autoscaler', 'worker', 'cli'];
/** What libraries load only when it is installed or asked for. */
const OPTIONAL = new Set(['@grpc/proto-loader', 'bufferutil', 'utf-8-validate', 'pg-native']);
const root = join(import.meta.dirname, '..');
const outDir = join(root, 'dist/programs');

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

await build({
  configFile: false,
  root,
  logLevel: 'error',
  plugins: [keepLocations, dropUnused],
  ssr: { noExternal: true },
  build: {
    ssr: true,
    outDir,
    target: 'node20',
    reportCompressedSize: false,
    license: { fileName: 'licenses.md' },
    rolldownOptions: {
      input: {
        ...Object.fromEntries(PROGRAMS.map((name) => [name, join(root, `dist/apps/${name}/main.js`)])),
        'gcs-front': join(root, 'dist/apps/gcs/front/main.js'),
      },
      external: (id) => OPTIONAL.has(id),
      output: {
        chunkFileNames: '[name]-[hash].js',
        keepNames: true,
        comments: { legal: true, jsdoc: false },
      },
    },
  },
});
