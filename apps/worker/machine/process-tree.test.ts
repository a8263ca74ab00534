// The worker's side of real keepers.
import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { LIMITS } from '#contracts';
import { randomId, systemClock } from '#runtime';
import type { ProcessEnd } from '../core/index.js';
import { bootClock } from './boot-clock.js';
import { FileJournal } from './file-journal.js';
import { claimFolder } from './folder.js';
import { KeeperFolder } from './keeper/keeper-folder.js';
import { KeeperPool } from './keeper/pool.js';
import { ProcessTree, type TaskCommand, type TreeContext } from './process-tree.js';
import { Spool } from './spool.js';

const PERL = '/usr/bin/perl';
const quiet = () => undefined;
const host = { clock: systemClock, randomId, log: { info: quiet, warn: quiet, error: quiet } };

let dir: string;
let context: TreeContext;
const trees: { tree: ProcessTree; end: Promise<ProcessEnd> }[] = [];
beforeAll(() => {
  dir = fs.mkdtempSync(join(tmpdir(), 'berth-tree-'));
  const folder = claimFolder(dir, PERL);
  const uptimeMs = bootClock(PERL);
  const keepers = new KeeperPool(new KeeperFolder({ perl: PERL, folder, unheardMs: 600_000 }, host.log));
  const journal = new FileJournal(host, folder, uptimeMs);
  context = { lock: folder.lock, uptimeMs, journal, keepers, spool: new Spool(folder.spool, []) };
});
afterAll(async () => {
  for (const { tree } of trees) tree.stop({ termAtMs: 0, killAtMs: 0 });
  await Promise.all(trees.map(({ end }) => end));
  await context.keepers.close();
  context.journal.close();
  fs.rmSync(dir, { recursive: true });
});

/** Its output is read and released as it comes. */
function run(line: string, more: Partial<TaskCommand> = {}) {
  const { journal, spool } = context;
  const attempt = `a${trees.length}`;
  const chunks: Uint8Array[] = [];
  const output = () => {
    for (let chunk = spool.read(attempt); chunk; chunk = spool.read(attempt)) {
      chunks.push(chunk.data);
      spool.release(attempt, chunk.index);
    }
  };
  let ended: (end: ProcessEnd) => void = quiet;
  const end = new Promise<ProcessEnd>((resolve) => (ended = resolve)).finally(output);
  journal.put({ attempt, memoryBytes: 0, graceMs: 0, startedAtMs: Date.now() });
  const tree = new ProcessTree(context, attempt, 0, { graceMs: 600_000 }, { started: quiet, output, ended });
  const env = { PATH: process.env.PATH ?? '', WORD: 'its own', PS1: 'prompt>' };
  tree.start({ command: ['sh', '-c', line], cwd: dir, user: undefined, env, ...more });
  trees.push({ tree, end });
  const printed = () => Buffer.concat(chunks).toString();
  const prints = (pattern: RegExp) => vi.waitFor(() => expect(printed()).toMatch(pattern), 30_000);
  return { attempt, tree, end, printed, prints };
}

function frame(kind: string, body: string): Buffer {
  return Buffer.from([kind.charCodeAt(0), 0, 0, 0, body.length, ...Buffer.from(body)]);
}

async function exec(tree: ProcessTree, line: string): Promise<Duplex> {
  const relay = await tree.connect('exec');
  relay.write(frame('s', ['0', '0', '', 'sh', '-c', line, ''].join('\0')));
  return relay;
}

describe('a process tree', () => {
  it('gives more output than a segment holds, and keeps only the last segment', async () => {
    const { attempt, end, printed } = run('head -c 9000000 /dev/zero', { port: 4321 });
    expect(await end).toMatchObject({ reason: 'EXITED', outputBytes: 9e6, lostOutputBytes: undefined });
    const segments = fs
      .readdirSync(join(dir, 'state/spool'))
      .filter((name) => name.startsWith(`${attempt}.`));
    expect([printed().length, segments.length, trees.at(-1)?.tree.port]).toEqual([9e6, 1, 4321]);
  });

  it('takes input of any bytes, and then wants no more', async () => {
    const { tree, end, printed } = run('sha256sum', { stdin: true });
    const data = randomBytes(3e6);
    for (let offset = await tree.inputWanted(); offset !== undefined; offset = await tree.inputWanted()) {
      const next = offset + LIMITS.packetBodyBytes;
      tree.writeInput(offset, data.subarray(offset, next), next >= data.length);
    }
    await end;
    expect(printed()).toBe(`${createHash('sha256').update(data).digest('hex')}  -\n`);
    expect(await run('sleep 600').tree.inputWanted()).toBeUndefined();
  });

  it('fails a task whose input cannot be had, and never shows it an end of input', async () => {
    const { tree, end, printed, prints } = run('echo up; cat; echo whole', { stdin: true });
    await prints(/up/);
    tree.fail('its input is gone');
    expect(await end).toMatchObject({ reason: 'START_FAILED', message: 'its input is gone', outputBytes: 3 });
    expect([printed(), tree.ended.aborted, await tree.inputWanted()]).toEqual(['up\n', true, undefined]);
  });

  it('names an output file that cannot be opened, or written', async () => {
    const to = (path: string) => ({ outputFiles: { stdout: path, stderr: path } });
    expect(await run('true', to('starts/log')).end).toEqual({
      reason: 'START_FAILED',
      message: 'cannot open the output file "starts/log": not a directory (ENOTDIR)',
    });
    expect(await run('echo lost', to('/dev/full')).end).toMatchObject({
      exitCode: 0,
      lostOutputBytes: 5,
      message: expect.stringMatching(
        /^5.* could not be written to "\/dev\/full": no space left on device \(ENOSPC\)$/,
      ),
    });
  });

  it('runs a shell with job control on a terminal, and hangs it up when it is stopped', async () => {
    const { tree, end, prints } = run('', { command: ['bash', '--norc'], pty: { columns: 80, rows: 24 } });
    const keys = await tree.connect('terminal');
    keys.write(frame('s', 'client\x000\0'));
    await prints(/prompt>$/);
    keys.write(frame('i', `sh -c 'echo $((1+1))up; exec cat'\r`));
    await prints(/2up/);
    keys.write(frame('i', '\x1a'));
    await prints(/Stopped[^]*prompt>$/);
    keys.write(frame('i', `sh -c 'echo $((1+2))up; exec cat'\r`));
    await prints(/3up/);
    keys.write(frame('i', '\x03'));
    await prints(/3up[^]*prompt>$/);
    tree.stop({ termAtMs: 0, killAtMs: 1e14 });
    expect(await end).toMatchObject({ reason: 'STOPPED' });
    keys.destroy();
  });

  it('runs a command beside the task, which dies with it and is told so', async () => {
    const { tree, end } = run('until [ -e beside ]; do sleep 0.02; done; exit 4');
    (await exec(tree, 'sleep 600')).destroy();
    const told = text(await exec(tree, 'echo $WORD; touch beside; exec sleep 600'));
    expect(await end).toMatchObject({ reason: 'EXITED', exitCode: 4, outputBytes: undefined });
    expect(await told).toBe(`${frame('1', 'its own\n')}${frame('x', '9')}`);
    await expect(tree.connect('exec')).rejects.toThrow('the task has ended');
    await expect(run('sleep 600').tree.connect('terminal')).rejects.toThrow('the task has no terminal');
  });
});
