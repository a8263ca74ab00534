import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { commandLineFor } from './command-line.js';

it.each([
  [20, 1],
  [2500, 3],
])('gives a short line that passes %i ids in order, in %i commands', (length, commands) => {
  const folder = mkdtempSync(join(tmpdir(), "it's "));
  vi.stubEnv('TMPDIR', folder);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  const ids = Array.from({ length }, (_, at) => `j${at}`);
  const line = commandLineFor('retry', ids);
  const printed = execFileSync('sh', ['-c', line.replace('berth retry', 'echo')], { encoding: 'utf8' });
  expect(line.length).toBeLessThan(300);
  expect(printed.match(/\S+/g)).toEqual(ids);
  expect(printed.match(/\n/g)).toHaveLength(commands);
});
