// The keeper on its own: its processes, deadlines and protocol.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { recorder, stateOf, until, uptimeMs } from './mock-gateway.js';
import {
  at,
  busyKeeper,
  dir,
  type Fields,
  frame,
  gate,
  isRoot,
  isRunning,
  KILL,
  NOBODY,
  openGate,
  sh,
  SOURCE,
  spooled,
  startKeeper,
  storedResult,
  TERMINATE,
  useKeepers,
  VERSION,
  withLength,
  type Worker,
} from './mock-worker.js';

useKeepers();

describe('a keeper', () => {
  it('states its version, runs one task after another, and leaves nothing when it is retired', async () => {
    const keeper = startKeeper();
    const { worker } = keeper;
    expect(await worker.hello().next('hello')).toEqual({
      kind: 'hello',
      version: VERSION,
      attempt: '',
      memo: '',
    });
    worker.run('a1', sh('echo out; echo err >&2; exit 3'));
    expect(await worker.next('ended')).toMatchObject({ status: 3 << 8, outputBytes: 8, abandoned: false });
    expect(spooled('a1')).toEqual({ stdout: 'out\n', stderr: 'err\n' });
    worker.run('a2', sh('kill -USR2 $$'));
    expect(await worker.next('ended')).toMatchObject({ status: 12, outputBytes: 0 });
    worker.send({ kind: 'retire' });
    expect(await keeper.exitCode).toBe(0);
    expect(fs.readdirSync(dir).sort()).toEqual(['a1.0.segment']);
    expect([keeper.stderr, worker.heard.filter(({ kind }) => kind === 'log')]).toEqual(['', []]);
  });

  it.each<[string, string[], Fields]>([
    ['program', ['no-such-program\n'], {}],
    ['program', [''], {}],
    ['folder', ['true'], { cwd: '/no/such/folder' }],
    ['cgroup', ['true'], { cgroup: '/no/such/cgroup' }],
  ])('names the step %s when %j cannot start, and goes on', async (step, command, fields) => {
    const { worker } = startKeeper();
    worker.hello().run('a1', command, fields);
    expect(await worker.next('failed')).toMatchObject({ step, errno: expect.toBeOneOf([2, 13]) });
    expect(await worker.run('a2', ['true']).next('ended')).toMatchObject({ status: 0 });
    expect(worker.heard.filter(({ kind }) => kind === 'log')).toEqual([]);
  });

  it('puts a task in its cgroup before the program runs', async () => {
    const { worker } = startKeeper();
    await worker
      .hello()
      .run('a1', sh(`echo $$; cat ${at('cgroup.procs')}`), { cgroup: dir })
      .next('ended');
    expect(spooled('a1').stdout).toMatch(/^(\d+)\n\1$/);
  });

  it('holds no more descriptors after many tasks, and gives a task none of its own', async () => {
    const { worker, child } = startKeeper();
    const run = (attempt: string) => worker.run(attempt, sh('ls /proc/$$/fd; true')).next('ended');
    // A reply to a later message shows that the keeper has finished with the task.
    const descriptors = async () => {
      await worker.send({ kind: 'unknown' }).next('log');
      return fs.readdirSync(`/proc/${child.pid}/fd`);
    };
    worker.hello();
    const before = await descriptors();
    for (let index = 0; index < 10; index++) await run(`a${index}`);
    await worker.run('b', ['no-such-program']).next('failed');
    expect(await descriptors()).toEqual(before);
    expect(spooled('a9').stdout).toBe('0\n1\n2\n');
  });

  it('takes a request that arrives in pieces, and is larger than one read', async () => {
    const { worker } = startKeeper();
    const long = 'é'.repeat(40_000);
    const command = [...sh('printf %s "$0$1$2" | wc -c'), long, '', long];
    const env = [`PATH=${process.env.PATH}`];
    const request = frame({ kind: 'run', attempt: 'a1', spoolPrefix: at('a1'), cwd: '/', command, env });
    worker.socket.write(Buffer.concat([frame({ kind: 'hello', version: VERSION }), request.subarray(0, 2)]));
    await worker.next('hello');
    worker.socket.write(request.subarray(2));
    await worker.next('ended');
    expect(spooled('a1').stdout).toBe('160000\n');
  });

  it('exits on a signal that comes just before it waits', async () => {
    const signalBeforeWait = `
      use lib '${SOURCE}';
      use Keeper;
      my $wait_ms = \\&Keeper::wait_ms;
      *Keeper::wait_ms = sub { my $ms = &$wait_ms; kill TERM => $$ if $_[0]{greeted}; return $ms };
      require '${SOURCE}/main.pl';`;
    fs.writeFileSync(at('main.pl'), signalBeforeWait);
    const keeper = startKeeper({}, dir);
    keeper.worker.hello();
    expect(await keeper.exitCode).toBe(0);
  });

  it('needs its files only while it starts', async () => {
    fs.cpSync(SOURCE, at('program'), { recursive: true });
    const keeper = startKeeper({}, at('program'));
    await keeper.worker.hello().next('hello');
    fs.rmSync(at('program'), { recursive: true });
    await keeper.worker.run('a1', sh('echo up; sleep 600')).next('output');
    keeper.worker.socket.destroy();
    const worker = keeper.reconnect().hello().send(TERMINATE);
    expect(await worker.next('ended')).toMatchObject({ status: 15 });
  });

  it.runIf(isRoot)('runs a task as another user, who cannot connect to its socket', async () => {
    const keeper = startKeeper();
    const script = `socket S, 1, 1, 0; print connect(S, pack 'S Z*', 1, $ARGV[0]) ? 'connected' : $!`;
    const command = [...sh('id -u; id -G >/dev/stdout; perl -e "$0" "$1"'), script, keeper.socketPath];
    await keeper.worker
      .hello()
      .run('a1', command, { uid: NOBODY, groups: [NOBODY, 7] })
      .next('ended');
    expect(spooled('a1')).toEqual({ stdout: `${NOBODY}\n${NOBODY} 7\nPermission denied`, stderr: '' });
  });

  it('refuses to start without a setting, and names it', () => {
    const { status, stderr } = spawnSync('perl', [join(SOURCE, 'main.pl'), 'folder=x', 'lock=y'], {
      encoding: 'utf8',
    });
    expect([status === 0, stderr]).toEqual([false, 'socketFolder: is required\n']);
  });
});

describe('signals', () => {
  it('SIGTERM reaches every process, and the keeper waits for the last', async () => {
    const child = `trap 'echo saving; ${gate('saved')}; exit' TERM; echo ready; while :; do sleep 0.02; done`;
    const { worker, leader } = await busyKeeper(`setsid sh -c "${child}" 2>/dev/null & wait`);
    await until(() => spooled('a1').stdout.includes('ready'));
    worker.send(TERMINATE);
    await until(() => spooled('a1').stdout.includes('saving') && !isRunning(leader));
    expect(worker.heard.filter(({ kind }) => kind === 'ended')).toEqual([]);
    openGate('saved');
    expect(await worker.next('ended')).toMatchObject({ status: 15, abandoned: false });
  });

  it('SIGTERM is not lost when it is asked for together with the start', async () => {
    const { worker } = startKeeper();
    worker.socket.cork();
    worker.hello().run('a1', ['sleep', '600']).send(TERMINATE);
    worker.socket.uncork();
    expect(await worker.next('ended')).toMatchObject({ status: 15 });
  });

  it('SIGKILL ends a daemon too', async () => {
    const { worker } = await busyKeeper(`trap '' TERM; (setsid sleep 600 & echo $!); sleep 600`);
    const daemon = await until(() => spooled('a1').stdout.split('\n')[1]);
    worker.send(KILL);
    expect(await worker.next('ended')).toMatchObject({ status: 9, abandoned: false });
    expect(isRunning(daemon)).toBe(false);
  });

  it('a keeper that is told to go kills its task, and says why', async () => {
    const { worker, child, exitCode } = await busyKeeper('sleep 600');
    child.kill('SIGTERM');
    expect(await worker.next('ended')).toMatchObject({ status: 9, abandoned: true });
    expect(await worker.next('log')).toMatchObject({
      text: 'attempt a1: killed the task: the keeper got SIGTERM',
    });
    expect(await exitCode).toBe(0);
  });
});

describe('deadlines', () => {
  const LONG_MS = 600_000;
  const renew = (worker: Worker) => worker.send({ kind: 'renew', leaseEndsAtMs: uptimeMs() + LONG_MS });
  /** The task has a second to set itself up. */
  async function pausedKeeper(line: string, fields: Fields = {}, settings: Fields = {}) {
    const keeper = startKeeper(settings);
    await keeper.worker.hello().next('hello');
    const leaseEndsAtMs = uptimeMs() + 1000;
    keeper.worker.run('a1', ['bash', '-c', line], { leaseEndsAtMs, ...fields });
    const { pid: leader } = await keeper.worker.next('started');
    expect(await keeper.worker.next('enforced')).toMatchObject({ paused: true });
    return { ...keeper, leader, leaseEndsAtMs };
  }

  it('pause a whole tree, keep it paused, and give it back as it was', async () => {
    const daemon = recorder(at('times'));
    const { worker, leader, leaseEndsAtMs } = await pausedKeeper(
      `(setsid sh -c 'echo $$ >${at('daemon')}; ${daemon.line}' &)
      sleep 600 & kill -STOP $!; echo $! >${at('stopped')}
      set -m; sh -c '${gate('go')}; exit 3'; echo job gave $?; cut -d' ' -f3 /proc/$(cat ${at('stopped')})/stat`,
    );
    expect(daemon.timesMs().at(-1)).toBeLessThan(leaseEndsAtMs + 1000);
    expect(stateOf(leader)).toBe('T');
    const pid = Number(fs.readFileSync(at('daemon'), 'utf8'));
    process.kill(pid, 'SIGCONT');
    // With its child stopped before exec, a shell waits in the kernel.
    await until(() => ['T', 'D'].includes(stateOf(pid) ?? ''));
    const renewedAtMs = uptimeMs();
    renew(worker);
    await until(() => daemon.timesMs().at(-1)! > renewedAtMs);
    openGate('go');
    const { pausedMs, ...result } = await worker.next('ended');
    expect([result.status, spooled('a1').stdout]).toEqual([0, 'job gave 3\nT\n']);
    expect(pausedMs).toBeGreaterThanOrEqual(renewedAtMs - leaseEndsAtMs);
  });

  it('freeze a cgroup instead, and do not count the pause against the timeout', async () => {
    fs.writeFileSync(at('cgroup.freeze'), '0');
    const { worker, leader, leaseEndsAtMs } = await pausedKeeper('exec sleep 600', {
      cgroup: dir,
      timeoutMs: 1300,
      graceMs: LONG_MS,
    });
    await until(
      () => uptimeMs() > leaseEndsAtMs + 500 && fs.readFileSync(at('cgroup.freeze'), 'utf8') === '1',
    );
    expect(stateOf(leader)).toBe('S');
    const result = await renew(worker).next('ended');
    expect(result).toMatchObject({ status: 15, stoppedFor: 'TIMEOUT' });
    expect(Number(result.ranMs) - Number(result.pausedMs)).toBeGreaterThanOrEqual(1299);
    expect(fs.readFileSync(at('cgroup.freeze'), 'utf8')).toBe('0');
  });

  it('kill a paused task at the earliest time asked for, and never wake it', async () => {
    const task = recorder(at('times'));
    const { worker } = await pausedKeeper(
      `trap 'touch ${at('woke')}' TERM; set -m; (trap '' HUP; ${task.line}) & wait`,
    );
    const recorded = task.timesMs();
    const killAtMs = uptimeMs() + 200;
    worker
      .send(TERMINATE)
      .send({ ...TERMINATE, killAtMs })
      .send(TERMINATE);
    expect(await worker.next('ended')).toMatchObject({ status: 9, stoppedFor: 'STOPPED' });
    expect(uptimeMs()).toBeGreaterThanOrEqual(killAtMs - 10);
    expect([task.timesMs(), fs.existsSync(at('woke'))]).toEqual([recorded, false]);
  });

  it('kill a task that stays paused', async () => {
    const { worker } = await pausedKeeper('sleep 600', {}, { unheardMs: 300 });
    expect(await worker.next('ended')).toMatchObject({ status: 9, abandoned: true, unheard: true });
  });

  it('keep a task whose lease has lapsed from starting', async () => {
    const { worker } = startKeeper();
    worker.hello().run('a1', ['touch', at('ran')], { leaseEndsAtMs: uptimeMs() });
    expect(await worker.next('failed')).toMatchObject({ step: 'lease' });
    expect(fs.existsSync(at('ran'))).toBe(false);
  });

  it('hold with no worker, though the task keeps stopping its keeper and ignores SIGTERM', async () => {
    const line = `trap '' TERM; while :; do kill -STOP $PPID; sleep 0.05; done`;
    const keeper = startKeeper();
    keeper.worker.hello().run('a1', sh(line), { timeoutMs: 200, graceMs: 100 }).socket.destroySoon();
    await keeper.exitCode;
    expect(storedResult('a1')).toMatchObject({ status: 9, stoppedFor: 'TIMEOUT', abandoned: false });
  });

  it("a killed keeper takes its task's process group with it", async () => {
    const fields: Fields = isRoot ? { uid: NOBODY, groups: [NOBODY] } : {};
    const { child, leader } = await busyKeeper('env -i sleep 600 & echo $!; wait', fields);
    const member = await until(() => spooled('a1').stdout.split('\n')[1]);
    child.kill('SIGKILL');
    await until(() => !stateOf(leader) && !stateOf(member));
  });
});

describe('without its worker', () => {
  it('it serves the next one, and gives the task no part of that socket', async () => {
    const keeper = await busyKeeper(`${gate('go')}; echo more; exit 4`, { memo: 'é"' });
    expect(fs.statSync(keeper.socketPath).mode & 0o777).toBe(0o600);
    keeper.worker.socket.destroy();
    const worker = keeper.reconnect().hello();
    expect(await worker.next('hello')).toEqual({
      kind: 'hello',
      version: VERSION,
      attempt: 'a1',
      memo: 'é"',
    });
    openGate('go');
    expect(await worker.next('ended')).toMatchObject({ status: 4 << 8 });
    await worker.run('a2', sh('ls /proc/$$/fd; true')).next('ended');
    expect([spooled('a1').stdout, spooled('a2').stdout]).toEqual(['up\nmore\n', '0\n1\n2\n']);
  });

  it('it runs a request that the worker sent before it died, and stores the result', async () => {
    const keeper = startKeeper();
    keeper.worker.hello().run('a1', sh('exit 5'));
    keeper.worker.socket.destroySoon();
    expect(await keeper.exitCode).toBe(0);
    expect(storedResult('a1')).toMatchObject({ kind: 'ended', status: 5 << 8, abandoned: false });
    expect(fs.existsSync(keeper.socketPath)).toBe(false);
  });

  it('it stores a result that the worker may not have journaled', async () => {
    const keeper = startKeeper();
    const result = await keeper.worker.hello().run('a1', sh('exit 6')).next('ended');
    keeper.worker.socket.destroy();
    await keeper.exitCode;
    expect(storedResult('a1')).toEqual(result);
  });

  it('it holds a result that it cannot store, for the next one', async () => {
    fs.mkdirSync(at('a1.end'));
    const keeper = await busyKeeper(`${gate('go')}; exit 7`);
    keeper.worker.socket.destroy();
    openGate('go');
    await until(() => keeper.stderr.includes(`attempt a1: cannot write the result to ${at('a1.end')}`));
    expect(await keeper.reconnect().hello().next('ended')).toMatchObject({ status: 7 << 8 });
  });

  it('it kills the task when no worker takes the lock, and says so on standard error', async () => {
    const keeper = await busyKeeper('sleep 600', { orphanMs: 50 });
    keeper.worker.socket.destroy();
    await keeper.exitCode;
    expect(storedResult('a1')).toMatchObject({ status: 9, abandoned: true });
    expect(keeper.stderr).toMatch(
      /^\d{4}-\S+Z attempt a1: killed the task: no worker came back within 50 ms\n$/,
    );
  });
});

describe('the protocol', () => {
  it('ignores unknown fields and kinds', async () => {
    const { worker } = startKeeper();
    worker.hello({ colour: 'a\0b' }).send({ kind: 'da"nce', steps: 3 });
    expect(await worker.next('log')).toMatchObject({ text: 'ignored a message of the unknown kind da"nce' });
    expect(await worker.run('a1', ['true'], { shape: 'round' }).next('ended')).toMatchObject({ status: 0 });
  });

  it.each<[Buffer[], string]>([
    [
      [frame({ kind: 'hello', version: 1 })],
      'it speaks version 1 of the protocol, and this keeper version 2',
    ],
    [[frame(KILL)], 'its first message is not hello'],
    [
      [frame({ kind: 'hello', version: VERSION }), frame({ kind: 'renew' })],
      'renew.leaseEndsAtMs: is required',
    ],
    [
      [frame({ kind: 'hello', version: VERSION }), frame({ ...KILL, killAtMs: 'soon' })],
      'stop.killAtMs: is not a number',
    ],
    [[withLength(withLength(Buffer.from('kind')))], 'a field has no value'],
  ])(
    'closes a connection that it cannot follow, and keeps the task and its result: %#',
    async (frames, cause) => {
      const keeper = await busyKeeper(`${gate('go')}; exit 8`);
      keeper.worker.socket.destroy();
      const worker = keeper.reconnect();
      worker.socket.write(Buffer.concat([...frames, frame(KILL)]));
      await worker.closed;
      openGate('go');
      await keeper.exitCode;
      expect(keeper.stderr).toContain(`attempt a1: closed the worker's connection: ${cause}\n`);
      expect(storedResult('a1')).toMatchObject({ status: 8 << 8, abandoned: false });
    },
  );

  it('carries what the keeper cannot do to the worker, and the task still runs', async () => {
    const { worker } = startKeeper();
    worker.hello().run('a1', ['echo', 'lost'], { spoolPrefix: at('absent/a1') });
    expect(await worker.next('ended')).toMatchObject({ status: 0, unstoredBytes: 5 });
    expect(await worker.next('log')).toMatchObject({
      text: `attempt a1: cannot write output to ${at('absent/a1.0.segment')}: No such file or directory`,
    });
  });
});
