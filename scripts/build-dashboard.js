import { join } from 'node:path';
import { build } from 'vite';

const root = join(import.meta.dirname, '..');

// A test runner's NODE_ENV would otherwise give React's development build.
process.env.NODE_ENV = 'production';
await build({
  configFile: false,
  root: join(root, 'apps/dashboard'),
  base: './',
  logLevel: 'error',
  resolve: { alias: [{ find: /^#(.+)$/, replacement: join(root, 'libs/$1/index.ts') }] },
  // The page's Content-Security-Policy allows nothing inline.
  build: {
    outDir: join(root, 'dist/apps/dashboard/site'),
    emptyOutDir: true,
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    license: { fileName: 'licenses.md' },
  },
});
