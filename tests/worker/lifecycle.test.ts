import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { filesIn, MockGateway, processesWith, until } from './mock-gateway.js';

let gateway: MockGateway;
beforeEach(() => {
  gateway = new MockGateway();
});
afterEach(() => gateway.close());

const sh = (line: string) => ['sh', '-c', line];
const RUN = randomInt(1e9, 1e10);
/** A duration that no other test's `sleep` has. */
const nap = (tag: number) => `600.${RUN}${tag}`;
const { at, gate } = filesIn(() => gateway.dir);
const said = (type: string) => gateway.messages.filter((message) => message.type === type);
const journal = () => at('worker/state/journal.jsonl');

async function running(line: string, task = {}) {
  const attempt = gateway.put(sh(`echo up; ${line}`), task);
  await until(() => gateway.output(attempt));
  return attempt;
}

/** For a task whose second line is `echo $PPID`. */
const keeperOf = async (attempt: string) => Number(await until(() => gateway.output(attempt).split('\n')[1]));

describe('after kill -9 of the worker', () => {
  it('a task that finished meanwhile keeps its exit code and output, and one that runs is adopted', async () => {
    const first = await gateway.start(['--orphan-timeout', '5m']);
    const early = await running(`echo x >>${at('runs')}; ${gate('early')}; echo late words; exit 7`);
    const late = await running(`echo x >>${at('runs')}; ${gate('late')}; echo more; exit 8`);
    const endless = await running(`setsid sleep ${nap(1)} & wait`);
    await gateway.signal('SIGKILL');
    writeFileSync(at('early'), '');
    await until(() => existsSync(at(`worker/state/spool/${early}.end`)));

    const second = await gateway.start();
    expect(second).toMatchObject({ journal: first.journal, active: expect.arrayContaining([late, endless]) });
    expect(second.generation).toBeGreaterThan(first.generation);
    expect(await gateway.outcome(early)).toMatchObject({
      reason: 'EXITED',
      exitCode: 7,
      stdout: 'up\nlate words\n',
    });
    writeFileSync(at('late'), '');
    expect(await gateway.outcome(late)).toMatchObject({
      reason: 'EXITED',
      exitCode: 8,
      stdout: 'up\nmore\n',
    });
    gateway.update(endless, { phase: 'stop' });
    expect(await gateway.outcome(endless)).toMatchObject({ reason: 'STOPPED' });
    expect(processesWith(nap(1))).toEqual([]);
    expect(readFileSync(at('runs'), 'utf8')).toBe('x\nx\n');
  });

  it('tasks end by themselves if no worker comes back', async () => {
    await gateway.start(['--orphan-timeout', '100ms']);
    const attempt = await running(`setsid sleep ${nap(2)} & wait`);
    await gateway.signal('SIGKILL');
    await until(() => processesWith(nap(2)).length === 0);
    await gateway.start();
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'LOST', stdout: 'up\n' });
  });

  it('and of its keepers, orphans are killed and a stranger with a recorded id is not', async () => {
    await gateway.start(['--orphan-timeout', '5m']);
    const attempt = await running(`echo $PPID; setsid sleep ${nap(3)} & env -i sleep ${nap(3)} & wait`);
    const keeper = await keeperOf(attempt);
    await gateway.signal('SIGKILL');
    process.kill(keeper, 'SIGKILL');
    const stranger = spawn('sleep', [nap(4)]);
    onTestFinished(() => {
      stranger.kill();
    });
    writeFileSync(journal(), readFileSync(journal(), 'utf8').replace(/"pid":\d+/g, `"pid":${stranger.pid}`));
    appendFileSync(journal(), '{"put":{"attem');

    await gateway.start();
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'LOST' });
    expect(processesWith(nap(3))).toEqual([]);
    expect(processesWith(nap(4))).toEqual([stranger.pid]);
  });

  it('and a reboot, what the journal may have missed is not started again', async () => {
    await gateway.start();
    await gateway.signal('SIGKILL');
    writeFileSync(journal(), readFileSync(journal(), 'utf8').replace(/"boot":"[^"]+"/g, '"boot":"another"'));
    const attempt = gateway.put(['touch', at('ran')]);
    await gateway.start();
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'LOST' });
    expect(await gateway.run(['true'])).toMatchObject({ exitCode: 0 });
    expect(existsSync(at('ran'))).toBe(false);
  });
});

describe('the folder', () => {
  it('is refused to a second worker', async () => {
    await gateway.start();
    expect(await once(await gateway.spawn(), 'close')).toEqual([1, null]);
    expect(gateway.stderr).toContain('another worker is using');
  });

  it('is refused when its journal is of a later version', async () => {
    mkdirSync(at('worker/state'), { recursive: true });
    writeFileSync(journal(), '{"header":{"version":2}}\n');
    await once(await gateway.spawn(), 'close');
    expect(gateway.stderr).toContain('is of version 2');
  });

  const canMount = spawnSync('unshare', ['-m', 'true']).status === 0;
  it.runIf(canMount)(
    'may fill up: the worker lives, declines, and works again once there is room',
    async () => {
      mkdirSync(at('worker'));
      const mount = `mount -t tmpfs -o size=256k tmpfs ${at('worker')} && exec "$@"`;
      await gateway.start([], {}, ['unshare', '-m', 'sh', '-c', mount, 'sh']);
      const filler = `/proc/${gateway.worker!.pid}/root${at('worker/filler')}`;
      // It has printed nothing yet, so no upload can free room for it.
      const chatty = gateway.put(sh(`${gate('full')}; seq 100000; exit 5`));
      await until(() => gateway.reports.get(chatty));
      spawnSync('dd', ['if=/dev/zero', `of=${filler}`]);
      writeFileSync(at('full'), '');
      const { exitCode, stdout, outputBytes, lostOutputBytes } = await gateway.outcome(chatty);
      expect([exitCode, outputBytes]).toEqual([5, execFileSync('seq', ['100000']).length]);
      expect(lostOutputBytes).toBeGreaterThan(0);
      expect(stdout.length + lostOutputBytes!).toBe(outputBytes);

      const outcomes = [];
      while (outcomes.length < 100 && outcomes.at(-1) !== 'declined') {
        spawnSync('dd', ['if=/dev/zero', `of=${filler}`, 'oflag=append', 'conv=notrunc']);
        outcomes.push(
          await gateway.run(['true']).then(
            ({ reason }) => reason,
            () => 'declined',
          ),
        );
      }
      expect(outcomes.at(-1)).toBe('declined');
      execFileSync('rm', [filler]);
      expect(await gateway.run(['echo', 'again'])).toMatchObject({ exitCode: 0, stdout: 'again\n' });
    },
  );
});

describe('leaving', () => {
  it('on SIGTERM drains, declines new work, lets a task finish and says goodbye', async () => {
    await gateway.start();
    const attempt = await running(gate('go'));
    const exited = gateway.signal('SIGTERM');
    expect(await until(() => said('drain')[0])).toEqual({ type: 'drain', reason: 'shutdown' });
    await expect(gateway.run(['true'])).rejects.toThrow('shutting-down');
    writeFileSync(at('go'), '');
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'EXITED', exitCode: 0 });
    expect(await exited).toBe(0);
    await until(() => gateway.messages.at(-1)?.type === 'goodbye');
  });

  it('on a second signal stops its tasks, and leaves no process', async () => {
    await gateway.start();
    const attempt = await running(`echo $PPID; sleep ${nap(5)}`);
    const keeper = await keeperOf(attempt);
    gateway.worker!.kill('SIGTERM');
    await until(() => said('drain')[0]);
    expect(await gateway.signal('SIGTERM')).toBe(0);
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'STOPPED' });
    expect(processesWith(nap(5))).toEqual([]);
    expect(existsSync(`/proc/${keeper}`)).toBe(false);
  });

  it('on a preemption notice drains with a deadline', async () => {
    await gateway.start(['--preemption-file', at('notice'), '--preemption-deadline', '4s']);
    const attempt = await running('sleep 600');
    writeFileSync(at('notice'), '');
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'STOPPED' });
    expect(said('drain')[0]).toMatchObject({ reason: 'preemption', deadlineMs: expect.any(Number) });
    await until(() => gateway.worker!.exitCode === 0);
  });
});
