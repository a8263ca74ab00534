import { createHash } from 'node:crypto';
import { basename, relative } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import { settleExports } from './scripts/settle-exports.js';

const libs = `${import.meta.dirname}/libs`;

/** No test may need another before it. Vitest prints the seed, and `--sequence.seed` replays it. */
const sequence = { shuffle: { files: true, tests: true } };

const LONGEST = ['simulation', 'packaging', 'chaos', 'relay', 'saturation'].map((name) => `${name}.test.ts`);

/** Shuffles the files by the seed, but for the longest, which would run on alone if they began late. */
class LongestFirst extends BaseSequencer {
  async sort(files) {
    const rankOf = ({ moduleId }) =>
      LONGEST.includes(basename(moduleId))
        ? ''
        : createHash('sha1')
            .update(`${this.ctx.config.sequence.seed} ${relative(import.meta.dirname, moduleId)}`)
            .digest('hex');
    return files.toSorted((a, b) => rankOf(a).localeCompare(rankOf(b)));
  }
}

export default defineConfig({
  test: {
    projects: [
      {
        // Unit tests read the sources, so they need no build.
        resolve: { alias: [{ find: /^#(.+)$/, replacement: `${libs}/$1/index.ts` }] },
        plugins: [settleExports],
        test: {
          name: 'unit',
          sequence,
          include: ['{apps,bench,libs,tools}/**/*.test.ts'],
          testTimeout: 60_000,
          isolate: false,
          setupFiles: 'scripts/test-reset.js',
        },
      },
      {
        test: {
          name: 'integration',
          sequence,
          include: ['tests/**/*.test.ts'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
          // Every start of Node would parse these, and only the test of packaging leaves the machine.
          env: { NODE_EXTRA_CA_CERTS: '' },
          provide: { extraCertificates: process.env.NODE_EXTRA_CA_CERTS ?? '' },
          isolate: false,
          setupFiles: ['scripts/test-reset.js', 'tests/fresh-modules.ts'],
          globalSetup: 'scripts/test-setup.js',
          server: { deps: { external: [/\/dist\//] } },
        },
      },
    ],
    sequence: { ...sequence, sequencer: LongestFirst },
    maxWorkers: 3,
  },
});
