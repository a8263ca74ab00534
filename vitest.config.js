import { defineConfig } from 'vitest/config';

const libs = `${import.meta.dirname}/libs`;

/** No test may need another before it. Vitest prints the seed, and `--sequence.seed` replays it. */
const sequence = { shuffle: { files: true, tests: true } };

export default defineConfig({
  test: {
    projects: [
      {
        // Unit tests read the sources, so they need no build.
        resolve: { alias: [{ find: /^#(.+)$/, replacement: `${libs}/$1/index.ts` }] },
        test: {
          name: 'unit',
          sequence,
          include: ['{apps,libs,tools}/**/*.test.ts'],
          testTimeout: 60_000,
          isolate: false,
        },
      },
      {
        test: {
          name: 'integration',
          sequence,
          include: ['tests/**/*.test.ts'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
          globalSetup: 'scripts/test-setup.js',
          server: { deps: { external: [/\/dist\//] } },
        },
      },
    ],
    sequence,
    maxWorkers: 3,
  },
});
