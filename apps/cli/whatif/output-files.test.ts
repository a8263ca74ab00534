import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import type { Outcome } from '#domain/whatif';
import { OutputFiles } from './output-files.js';
import { formatStarts } from './starts.js';

function folderWithLog() {
  const folder = fs.mkdtempSync(join(tmpdir(), 'berth-outputs-'));
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  const at = (name: string) => join(folder, name);
  fs.writeFileSync(at('log'), 'jobs');
  return { at, outputs: new OutputFiles([at('log')]) };
}

it('refuses an input under any name, a file named twice, and one that cannot be made', () => {
  const { at, outputs } = folderWithLog();
  fs.symlinkSync('log', at('soft'));
  fs.linkSync(at('log'), at('hard'));
  for (const name of ['log', 'soft', 'hard'])
    expect(() => outputs.claim('--html', at(name))).toThrow('also an input');
  outputs.claim('--starts', at('out'));
  expect(() => outputs.claim('--html', `${at('.')}/./out`)).toThrow('also the file of --starts');
  expect(() => outputs.claim('--html', at('none/out'))).toThrow('no such file or directory');
  expect(() => outputs.claim('--html', at('.'))).toThrow('is a folder');
  expect(fs.readdirSync(at('.')).sort()).toEqual(['hard', 'log', 'soft']);
});

it('keeps the old file until all of the new one is written', () => {
  const { at, outputs } = folderWithLog();
  fs.writeFileSync(at('out'), 'old', { mode: 0o600 });
  fs.symlinkSync('out', at('link'));
  const file = outputs.claim('--starts', at('link'))!;
  function* failing() {
    yield 'half';
    throw new Error('no more');
  }
  expect(() => file.write(failing())).toThrow('no more');
  expect(fs.readFileSync(at('out'), 'utf8')).toBe('old');
  file.write(['n', 'ew']);
  expect(fs.readFileSync(at('out'), 'utf8')).toBe('new');
  expect(fs.statSync(at('out')).mode & 0o777).toBe(0o600);
  expect(fs.readdirSync(at('.')).sort()).toEqual(['link', 'log', 'out']);
});

it("writes starts on the log's clock, and ids as text", () => {
  const tasks = [
    { job: '7', index: 2, submitMs: 1500, startMs: 3000 },
    { job: '=a,b', submitMs: 1000 },
  ];
  expect([...formatStarts({ tasks } as Outcome, 1000)].join('')).toBe(
    `job,submit,start\n7_2,0.5,2\n"'=a,b",0,\n`,
  );
});
