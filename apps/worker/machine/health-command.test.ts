import { describe, expect, it, vi } from 'vitest';
import { healthProblem } from '#contracts';
import { HealthCommand } from './health-command.js';
import { factsOf } from './processes.js';

const run = (line: string, timeoutMs = 60_000) => new HealthCommand({ line, intervalMs: 1, timeoutMs }).run();

describe('the health command', () => {
  it.each([
    ['sleep 600 & echo fine', undefined],
    ['exit 1', 'the health command exited with 1'],
    ['echo first; printf "a\\0b\\n\\n" >&2; exit 2', 'the health command exited with 2: a b'],
    ['kill -9 $$', 'the health command was killed by SIGKILL'],
    ['if', expect.stringMatching(/exited with 2: .*[Ss]yntax error/)],
  ])('%s', async (line, problem) => {
    expect(await run(line)).toEqual(problem);
  });

  it('gives a problem that the protocol takes, wherever it is cut', async () => {
    for (const padding of ['', 'x'])
      expect(healthProblem.parse(await run(`echo ${padding}${'😀'.repeat(400)}; false`))).toHaveLength(500);
  });

  it('fails at its timeout, and its whole group is killed', async () => {
    const problem = await run('sleep 600 & echo $!; wait', 500);
    expect(problem).toMatch(/ran past its timeout of 500ms: \d+$/);
    await vi.waitUntil(() => !factsOf(Number(problem!.split(' ').at(-1))), 10_000);
  });
});
