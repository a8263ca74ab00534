import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import type { Launch } from '../../core/index.js';
import { TemporaryFolders } from './temporary-folders.js';

function given() {
  const name = fs.mkdtempSync(join(tmpdir(), 'berth-test-'));
  const folders = new TemporaryFolders(name, [], console);
  const made: string[] = [];
  onTestFinished(async () => {
    for (const attempt of made) folders.discard(attempt);
    await folders.close();
    fs.rmdirSync(name);
  });
  const make = (attempt: string, array?: string) => {
    made.push(attempt);
    return folders.make({ attempt, array } as Launch, undefined);
  };
  /** Marks a folder in a way that a new one would not have. */
  const used = (attempt: string, array?: string) => {
    const folder = make(attempt, array);
    return { folder, mark: () => (fs.utimesSync(folder, 1, 1), folders.discard(attempt)) };
  };
  return { make, used };
}

const isReused = (folder: string) => fs.statSync(folder).mtimeMs === 1000;

it("gives an empty folder to the same array's next task, and to no other", () => {
  const { make, used } = given();
  const first = used('a', 'j1');
  first.mark();
  expect([make('b', 'j2'), make('c'), make('d', 'j1')].map(isReused)).toEqual([false, false, true]);
  expect(fs.existsSync(first.folder)).toBe(false);
});

it.each([
  ['left a file in', (folder: string) => fs.writeFileSync(join(folder, 'left'), '')],
  ['opened to others', (folder: string) => fs.chmodSync(folder, 0o777)],
])('passes on no folder that a task has %s', (_, spoil) => {
  const { make, used } = given();
  const { folder, mark } = used('a', 'j1');
  spoil(folder);
  mark();
  expect(isReused(make('b', 'j1'))).toBe(false);
});

it('removes a folder that no task takes', async () => {
  const { folder, mark } = given().used('a', 'j1');
  mark();
  await expect.poll(() => fs.existsSync(folder), { timeout: 10_000 }).toBe(false);
});
