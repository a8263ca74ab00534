import { expect, it, onTestFinished } from 'vitest';
import { REPOSITORY, RunningCommand } from '#testing';

it('loses nothing and runs no task twice at once, through one real fault of each kind', async () => {
  const chaos = new RunningCommand([
    process.execPath,
    `${REPOSITORY}dist/tools/chaos/main.js`,
    '--faults',
    '14',
  ]);
  onTestFinished(() => void chaos.child.kill());

  const report = await chaos.output();

  expect(report).toMatch(/^faults: 14 /m);
  expect(report).toMatch(/^task runs: [1-9]/m);
  expect(report).toMatch(/^ +of them when their leases had lapsed: [1-9]/m);
  expect(report).toMatch(/^attempts preempted: [1-9]/m);
  expect(report).toMatch(/^processes left behind: 0\nPASSED$/m);
}, 600_000);
