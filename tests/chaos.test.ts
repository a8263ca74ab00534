import { expect, it, onTestFinished } from 'vitest';
import { REPOSITORY, RunningCommand } from '#testing';

it('loses nothing through one real fault of each kind', async () => {
  const chaos = new RunningCommand([
    process.execPath,
    `${REPOSITORY}dist/tools/chaos/main.js`,
    '--faults',
    '7',
  ]);
  onTestFinished(() => void chaos.child.kill());

  const report = await chaos.output();

  expect(report).toMatch(/^faults: 7 /m);
  expect(report).toMatch(/^task runs: [1-9]/m);
  expect(report).toMatch(/^processes left behind: 0\nPASSED$/m);
}, 600_000);
