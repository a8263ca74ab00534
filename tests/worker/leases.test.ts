// A real worker and its keepers, judged by what their tasks record.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { filesIn, MockGateway, recorder, stateOf, type Task, until, uptimeMs } from './mock-gateway.js';

const LONG = { leaseMs: 600_000 };

let gateway: MockGateway;
beforeEach(() => {
  gateway = new MockGateway();
});
afterEach(() => gateway.close());

const { at, gate, openGate } = filesIn(() => gateway.dir);

async function running(line: string, task: Task) {
  const attempt = gateway.put(['sh', '-c', `echo $$ $PPID; ${line}`], task);
  const first = await until(() => gateway.output(attempt));
  const [leader, keeper] = first.split(' ').map(Number) as [number, number];
  return { attempt, leader, keeper, first };
}

describe('without a working worker', () => {
  it('tasks are paused at the end of their lease, and only those that are still wanted go on', async () => {
    await gateway.start();
    const [kept, dropped] = [recorder(at('kept')), recorder(at('dropped'))];
    const a = await running(`kill -STOP $PPID; ${kept.line}`, { leaseMs: 2000 });
    const b = await running(dropped.line, { leaseMs: 2000 });
    await gateway.signal('SIGKILL');
    const killedAtMs = uptimeMs();
    await until(() => [a, b].every(({ leader }) => stateOf(leader) === 'T'));
    gateway.remove(b.attempt);

    gateway.down = true;
    gateway.worker = await gateway.spawn();
    await until(() => gateway.stdout.includes('paused the task') && gateway.stdout.includes('not connected'));
    const [keptBefore, droppedBefore] = [kept.timesMs(), dropped.timesMs()];
    // The cluster leaves a margin of 2 s.
    expect(Math.max(...keptBefore, ...droppedBefore)).toBeLessThan(killedAtMs + 4000);
    expect(stateOf(a.leader)).toBe('T');
    gateway.down = false;
    await until(() => kept.timesMs().length > keptBefore.length && !stateOf(b.leader));
    expect(dropped.timesMs()).toEqual(droppedBefore);

    gateway.update(a.attempt, { phase: 'stop' });
    const { reason, startedAtMs = 0, endedAtMs = 0, pausedMs } = await gateway.outcome(a.attempt);
    expect(reason).toBe('STOPPED');
    expect(pausedMs).toSatisfy((ms: number) => ms > 0 && ms < endedAtMs - startedAtMs);
  });

  it('a timeout and the deadline of a drain still hold', async () => {
    await gateway.start(['--drain-deadline', '2s']);
    const drained = await running(`trap 'echo saving' TERM; while :; do sleep 0.02; done`, {
      ...LONG,
      graceMs: 60_000,
    });
    const timed = await running(`trap '' TERM; sleep 600`, { ...LONG, timeoutMs: 700, graceMs: 100 });
    gateway.worker!.kill('SIGTERM');
    await until(() => gateway.output(drained.attempt).includes('saving'));
    gateway.worker!.kill('SIGSTOP');
    await until(() => !stateOf(timed.leader) && !stateOf(drained.leader)).finally(() =>
      gateway.worker!.kill('SIGCONT'),
    );
    expect(await gateway.outcome(timed.attempt)).toMatchObject({ reason: 'TIMEOUT', signal: 'SIGKILL' });
    expect(await gateway.outcome(drained.attempt)).toMatchObject({ reason: 'STOPPED', signal: 'SIGKILL' });
  });
});

describe('a worker', () => {
  it('reports the peak of memory that a task had under the worker before it', async () => {
    await gateway.start();
    const burst = `perl -e 'vec($x, 60 * 2**20, 8) = 1; select undef, undef, undef, 0.02 until -e "${at('seen')}"'`;
    const { attempt } = await running(`${burst}; echo shrunk; ${gate('end')}`, LONG);
    const journal = () => fs.readFileSync(at('worker/state/journal.jsonl'), 'utf8');
    await until(() => /"peakBytes":6\d{7}/.test(journal()));
    openGate('seen');
    await until(() => gateway.output(attempt).includes('shrunk'));
    await gateway.signal('SIGKILL');
    await gateway.start();
    openGate('end');
    expect((await gateway.outcome(attempt)).peakMemoryBytes).toBeGreaterThan(60 * 2 ** 20);
  });

  it('pauses and kills a task itself when the keeper is stuck', async () => {
    await gateway.start();
    const program = at('worker/state/keepers/program/Task.pm');
    fs.writeFileSync(
      program,
      fs.readFileSync(program, 'utf8').replace('sub enforce_deadlines {', '$& return;'),
    );
    const { attempt, leader } = await running('exec sleep 600', { leaseMs: 2000 });
    gateway.confirms = false;
    await until(() => stateOf(leader) === 'T');
    gateway.remove(attempt);
    await until(() => !stateOf(leader));
  });

  it('whose state was deleted lets no second one in, and its successor accounts for all that it left', async () => {
    const { lock, generation } = await gateway.start();
    const adopted = await running(`${gate('go')}; echo more; exit 7`, LONG);
    const finished = await running(`${gate('finish')}; echo last; exit 8`, LONG);
    const orphaned = await running(`setsid sh -c 'echo $$ >${at('daemon')}; exec sleep 600' & wait`, LONG);
    const daemon = await until(() => fs.existsSync(at('daemon')) && fs.readFileSync(at('daemon'), 'utf8'));
    fs.rmSync(at('worker/state'), { recursive: true });
    expect(await once(await gateway.spawn(), 'close')).toEqual([1, null]);

    await gateway.signal('SIGKILL');
    process.kill(orphaned.keeper, 'SIGKILL');
    openGate('finish');
    await until(() => !stateOf(finished.leader));
    const unknown = gateway.put(['touch', at('ran')], LONG);
    const hello = await gateway.start();
    expect([hello.lock, hello.generation > generation]).toEqual([lock, true]);
    expect(hello.active).toContain(adopted.attempt);
    expect(await gateway.outcome(orphaned.attempt)).toMatchObject({ reason: 'LOST' });
    expect(stateOf(daemon)).toBeUndefined();
    expect(await gateway.outcome(finished.attempt)).toMatchObject({
      exitCode: 8,
      stdout: `${finished.first}last\n`,
    });
    expect(await gateway.outcome(unknown)).toMatchObject({ reason: 'LOST' });
    openGate('go');
    expect(await gateway.outcome(adopted.attempt)).toMatchObject({
      exitCode: 7,
      stdout: `${adopted.first}more\n`,
    });
    expect(fs.existsSync(at('ran'))).toBe(false);
  });

  it('on a copy of a folder has another lock, and leaves the tasks of the original alone', async () => {
    const original = await gateway.start();
    const { attempt } = await running(`${gate('go')}; exit 7`, LONG);
    const other = new MockGateway();
    try {
      execFileSync('cp', ['-a', at('worker'), other.dir]);
      other.rewrite = () => [{ type: 'refused', code: 'name-taken', message: 'taken', retryable: false }];
      expect(await once(await other.spawn(), 'close')).toEqual([1, null]);
      expect(other.hellos).toMatchObject([{ journal: original.journal, active: [], finished: [] }]);
      expect(other.hellos[0]!.lock).not.toBe(original.lock);
    } finally {
      await other.close();
    }
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'EXITED', exitCode: 7 });
  });

  it('reports what its health command finds', async () => {
    const command = `test -e ${at('mended')} || { echo checking; echo no disk >&2; exit 3; }`;
    const { problem } = await gateway.start(['--health-command', command, '--health-interval', '50ms']);
    expect(problem).toBe('the health command exited with 3: no disk');
    openGate('mended');
    await until(() => gateway.messages.some((message) => message.type === 'health' && !message.problem));
  });
});
