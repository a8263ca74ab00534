import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { randomId } from '#runtime';
import { descendantsOf, identify, isAlive, kill, until } from '#servers';
import { LocalProvider } from './local.js';

/** A process with one child, as a worker may leave behind. */
async function leftOver(options: object) {
  const parent = identify(
    spawn('/bin/sh', ['-c', 'env -i /bin/sleep 600; :'], { ...options, stdio: 'ignore' }).pid,
  );
  const processes = [parent, await until(() => descendantsOf([parent])[0])];
  onTestFinished(async () => void (await Promise.all(processes.map(kill))));
  return processes;
}

it.runIf(process.platform === 'linux').each([
  ['a keeper', (folder, instance) => ({ argv0: `berth-keeper ${folder}/${instance}/worker` })],
  ['a task whose keeper was killed', (_, instance) => ({ env: { BERTH_NODE: instance } })],
])('is not gone while %s remains, and ends only its own', async (_, optionsFor) => {
  const folder = mkdtempSync(join(tmpdir(), 'berth-local-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const instances = ['a', 'b'].map((type) => `${type}-${randomId(12)}`);
  for (const instance of instances) mkdirSync(join(folder, instance));
  const [own, other] = await Promise.all(instances.map((instance) => leftOver(optionsFor(folder, instance))));
  const provider = new LocalProvider({ folder, joinUrl: 'ws://127.0.0.1:1', user: undefined });
  expect(await provider.list()).toMatchObject([{ gone: false }, { gone: false }]);

  expect(await provider.terminate({ instance: instances[0], type: { name: 'a' } })).toBe('gone');
  expect([...own, ...other].map(isAlive)).toEqual([false, false, true, true]);
  await Promise.all(other.map(kill));
  expect(await provider.list()).toMatchObject([{ instance: instances[1], gone: true }]);
});
