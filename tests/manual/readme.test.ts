import { expect, it } from 'vitest';
import { ownSandbox } from '../use-cluster.js';
import { follow, notRun, prints } from './follow.js';

it('README.md', () =>
  follow('README.md', ownSandbox(), {
    env: { npm_config_update_notifier: 'false' },
    blocks: {
      'npm start': async (block) => {
        // `npm test` is what runs this test.
        const { stdout } = await block.run({ edit: (text) => text.replace(/^npm test .*/m, '') });
        expect(stdout).toMatch(/^Hello from job j\S+ on node local-1$/m);
      },
      'bin/berth down': prints(/^5\n/, '0.01 3', '3 jobs: 3 succeeded', '#sign-in=', 'Berth is down'),
      'berth demo': notRun('tests/demo.test.ts runs the demo'),
    },
  }));
