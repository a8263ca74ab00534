import { mkdtempSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { isAlive, kill, LOG_BYTES, until } from '#servers';
import { ClusterFolder } from './folder.js';
import { lockHolder, tryLock } from './lock.js';
import { Supervisor } from './supervisor.js';

function newFolder() {
  const folder = new ClusterFolder(mkdtempSync(join(tmpdir(), 'berth-supervisor-')));
  folder.create();
  onTestFinished(() => rmSync(folder.path, { recursive: true }));
  return folder;
}

function supervise(folder: ClusterFolder, script: string, ready = false) {
  const supervisor = new Supervisor(folder);
  onTestFinished(async () => void (await Promise.all((await supervisor.halt()).map(kill))));
  supervisor.want([
    { name: 'a', command: 'sh', args: ['-c', script], stopSignal: 'SIGTERM', isReady: async () => ready },
  ]);
  return supervisor;
}

describe('the supervisor', () => {
  it("takes over an earlier one's process, and replaces it only when it is wanted otherwise", async () => {
    const folder = newFolder();
    const first = supervise(folder, 'exec sleep 600');
    const original = await until(() => first.running('a'));
    await first.halt();

    expect(await supervise(folder, 'exec sleep 600').halt()).toEqual([original]);

    const third = supervise(folder, 'exec sleep 601');
    await until(() => !isAlive(original) && third.running('a'));
  });

  it('does not take a stranger with a recorded pid for its own', async () => {
    const folder = newFolder();
    const stale = {
      name: 'a',
      pid: process.pid,
      started: 'earlier',
      fingerprint: '',
      stopSignal: 'SIGKILL' as const,
    };
    folder.write('processes', { running: [stale] });

    const supervisor = supervise(folder, 'exec sleep 600');

    expect((await until(() => supervisor.running('a'))).pid).not.toBe(process.pid);
  });

  it('reports the log of a process that keeps failing', async () => {
    const supervisor = supervise(newFolder(), 'echo bad setting; exit 2');

    await expect(until(async () => !(await supervisor.awaited()))).rejects.toThrow(
      /a does not start[^]*bad setting/,
    );
  });

  it('does not report a process that is killed again and again, but is ready in between', async () => {
    const supervisor = supervise(newFolder(), 'exec sleep 600', true);
    const ready = () => until(async () => !(await supervisor.awaited()));

    for (let kills = 0; kills < 4; kills++) {
      await ready();
      await kill(supervisor.running('a')!);
    }

    await expect(ready()).resolves.toBe(true);
  });

  it('moves a full log aside while its writer carries on', async () => {
    const folder = newFolder();
    const log = folder.logFile('a');
    supervise(
      folder,
      `head -c ${LOG_BYTES + 1} /dev/zero; while [ -s ${log} ]; do sleep 0.05; done; echo more; exec sleep 600`,
    );

    await until(() => statSync(log, { throwIfNoEntry: false })?.size === 5);

    expect(readFileSync(log, 'utf8')).toBe('more\n');
    expect(statSync(`${log}.1`)).toMatchObject({ size: LOG_BYTES + 1, mode: 0o100600 });
  });
});

describe("a folder's lock", () => {
  it('has one holder until it is released', () => {
    const folder = newFolder();
    const release = tryLock(folder, 'caller')!;
    expect(tryLock(folder, 'caller')).toBeUndefined();

    release();

    expect(lockHolder(folder)).toBeUndefined();
    expect(tryLock(folder, 'caller')).toBeDefined();
  });

  it('is free once its holder has ended', () => {
    const folder = newFolder();
    symlinkSync(
      JSON.stringify({ pid: process.pid, started: 'earlier', role: 'supervisor' }),
      folder.at('lock/7'),
    );

    tryLock(folder, 'caller');

    expect(lockHolder(folder)).toMatchObject({ pid: process.pid, role: 'caller' });
  });
});
