import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';

const MAIN = fileURLToPath(new URL('../dist/tools/simulation/main.js', import.meta.url));
const SEEDS = 25;
const TIMEOUT_MS = 400_000;
const SEEN_BY_TASKS = /by the tasks' own record, /;

function simulate(...args: string[]) {
  return new Promise<{ code: unknown; output: string }>((resolve) =>
    execFile(process.execPath, [MAIN, ...args], { maxBuffer: 2 ** 26 }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr }),
    ),
  );
}

it('keeps every promise on the fixed seeds, and replays one exactly', { timeout: TIMEOUT_MS }, async () => {
  const all = await simulate('--seeds', String(SEEDS));
  expect(all.output).toContain(`${SEEDS} seeds, 0 failed`);
  expect(all.code).toBe(0);

  const [hash] = /seed \d+ ends at the ledger hash [0-9a-f]{64}/.exec(all.output)!;
  expect((await simulate('--seed', String(SEEDS))).output).toContain(hash);
});

// Which seed catches a fault shifts with every change to the product, so each run goes on until one does.
// The number is where to begin.
it.each([
  ['no-drain-recheck', /is placed on node \S+, which is draining/, 35],
  ['rescheduling-not-stored', /group \S+ is not whole/, 39],
  ['pause-never-lifted', /node \S+ is idle and paused/, 7],
  ['reply-before-commit', /which is not committed/, 1],
  ['no-fence', /repeated or out of order|is stale/, 4],
  ['no-keeper-lease', SEEN_BY_TASKS, 21],
  ['lease-not-awaited', SEEN_BY_TASKS, 21],
  ['stale-renewal', SEEN_BY_TASKS, 32],
  ['known-by-journal', SEEN_BY_TASKS, 6],
  ['end-before-upload', /ends before its output is stored/, 8],
  ['results-forgotten', /starts from the results undefined/, 81],
  ['parent-not-awaited', /is placed before task \d of \S+ has succeeded/, 4],
  ['no-limit-recheck', /past its limit of/, 130],
  ['kept-room-given-away', /is given what is kept for other work/, 3],
  ['queue-not-awaited', /run in the room of/, 3],
  ['preemption-cycle', /preempts again and again/, 23],
])('catches the planted fault %s', { timeout: TIMEOUT_MS }, async (plant, complaint, from) => {
  const { code, output } = await simulate('--plant', plant, '--from', String(from), '--seeds', '300');
  expect(output).toMatch(complaint);
  expect(output).toMatch(new RegExp(`replay: npm run simulate -- --seed \\d+ --plant ${plant}`));
  expect(code).toBe(1);
});
