import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { identify, isFrozen, until } from '#servers';
import { ClusterFolder } from './folder.js';
import { ReadyWait } from './ready-wait.js';

function waitBeside({ ranBefore }) {
  const folder = new ClusterFolder(mkdtempSync(join(tmpdir(), 'berth-ready-wait-')));
  const child = spawn('sleep', ['600']);
  onTestFinished(() => {
    child.kill('SIGKILL');
    rmSync(folder.path, { recursive: true });
  });
  const worker = { ...identify(child.pid), name: 'local-1', fingerprint: '', stopSignal: 'SIGINT' };
  folder.write('processes', { running: [worker] });
  const told = [];
  let nowMs = 0;
  const readyWait = new ReadyWait(
    folder,
    ranBefore ? [worker] : [],
    (news) => told.push(news),
    () => nowMs,
  );
  const signal = async (name) => {
    child.kill(name);
    await until(() => isFrozen(worker) === (name === 'SIGSTOP'));
  };
  return {
    told,
    signal,
    pid: child.pid,
    at: (seconds, awaited) => ((nowMs = seconds * 1000), readyWait.isOver(awaited)),
  };
}

it.each([undefined, 'local-1', 'gcs'])('blames a frozen process while %s is awaited', async (awaited) => {
  const { told, signal, pid, at } = waitBeside({ ranBefore: true });
  await signal('SIGSTOP');
  expect([at(0, awaited), at(4, awaited)]).toEqual([false, false]);
  expect(told).toEqual(['waiting for local-1, which is frozen']);
  expect(() => at(5, awaited)).toThrow(`Wake it with "kill -CONT ${pid}"`);
});

it('goes on when the process is woken in time', async () => {
  const { signal, at } = waitBeside({ ranBefore: true });
  await signal('SIGSTOP');
  expect(at(0)).toBe(false);
  await signal('SIGCONT');
  expect(at(1)).toBe(true);
});

it('names a slow process once, and gives one that starts more time than one that hangs', () => {
  const [starting, hanging] = [waitBeside({ ranBefore: false }), waitBeside({ ranBefore: true })];
  for (const { at, told } of [starting, hanging]) {
    for (const seconds of [0, 4]) at(seconds, 'local-1');
    expect(told).toEqual([]);
    for (const seconds of [5, 44]) at(seconds, 'local-1');
    expect(told).toEqual([
      expect.stringMatching(/^waiting for local-1 to be ready; its log is .*local-1.log$/),
    ]);
  }
  expect(() => hanging.at(45, 'local-1')).toThrow(`"kill -9 ${hanging.pid}"`);
  expect(starting.at(179, 'local-1')).toBe(false);
  expect(() => starting.at(180, 'local-1')).toThrow('local-1, which is not ready after 3m');
});
