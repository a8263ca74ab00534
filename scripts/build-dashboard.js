import fs from 'node:fs';
import { join } from 'node:path';
import { readText, root, sourceStamp } from './build.js';

const site = join(root, 'dist/apps/dashboard/site');
const stampFile = join(root, 'dist/.dashboard-built');
const stamp = sourceStamp(['apps/dashboard', 'libs/client', 'libs/contracts', 'libs/domain']);

if (readText(stampFile) !== stamp || !fs.existsSync(join(site, 'index.html'))) {
  // A test runner's NODE_ENV would otherwise give React's development build.
  process.env.NODE_ENV = 'production';
  const { build } = await import('vite');
  await build({
    configFile: false,
    root: join(root, 'apps/dashboard'),
    base: './',
    logLevel: 'error',
    resolve: { alias: [{ find: /^#(.+)$/, replacement: join(root, 'libs/$1/index.ts') }] },
    // The page's Content-Security-Policy allows nothing inline.
    build: {
      outDir: site,
      emptyOutDir: true,
      assetsInlineLimit: 0,
      reportCompressedSize: false,
      license: { fileName: 'licenses.md' },
    },
  });
  fs.writeFileSync(stampFile, stamp);
}
