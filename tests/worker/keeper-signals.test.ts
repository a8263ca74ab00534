// Which of a task's processes a keeper signals, and when.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { constants } from 'node:os';
import { describe, expect, it } from 'vitest';
import { stateOf, until, uptimeMs } from './mock-gateway.js';
import {
  at,
  busyKeeper,
  dir,
  type Fields,
  openGate,
  SOURCE,
  spooled,
  TERMINATE,
  useKeepers,
} from './mock-worker.js';

useKeepers();

const { SIGUSR1 } = constants.signals;
const HOUR = 3_600_000;
const WARNING = { warningSignal: SIGUSR1, warningMs: 60_000, graceMs: HOUR };

let sent = 0;
const signal = (name: string, more: Fields = {}): Fields => ({
  kind: 'signal',
  id: ++sent,
  number: constants.signals[`SIG${name}`],
  ...more,
});

/** A program that prints the signals that it handles, and runs until the gate `end` opens. */
function program(handlers = '$SIG{$_} = sub { print "$_[0]\\n" } for qw(USR1 USR2 TERM INT)'): string {
  const wait = `select undef, undef, undef, 0.02 until -e "${at('end')}"`;
  fs.writeFileSync(at('program.pl'), `$| = 1; ${handlers}; print "ready\\n"; ${wait}`);
  return `perl ${at('program.pl')}`;
}

const printed = (): string[] => spooled('a1').stdout.split('\n').slice(2, -1);
const prints = (line: string) => until(() => printed().includes(line));

async function start(line: string, fields: Fields = {}) {
  const keeper = await busyKeeper(line, { cwd: dir, ...fields });
  await until(() => spooled('a1').stdout.includes('ready'));
  return keeper;
}

describe('a signal', () => {
  it.each([
    ['behind a shell', 'USR1', (run: string) => run],
    ['behind a shell, as SIGTERM', 'TERM', (run: string) => run],
    ['behind a shell, as SIGINT', 'INT', (run: string) => run],
    ['before a pipe', 'USR1', (run: string) => `${run} | cat`],
    ['in its own session, under a launcher', 'USR1', (run: string) => `perl -e 'system "setsid ${run}"'`],
    ['under a bash that cleans up on exit', 'USR1', (run: string) => `bash -c 'trap : EXIT; ${run}; :'`],
  ])('reaches a handler %s, and kills nothing', async (_, name, lineOf) => {
    const { worker } = await start(`${lineOf(program())} && echo whole`);
    worker.send(signal(name));
    await prints(name);
    openGate('end');
    expect([(await worker.next('ended')).status, printed()]).toEqual([0, [name, 'whole']]);
  });

  it.each(['', 'trap : EXIT;'])("runs a wrapper's trap and spares its child, after %j", async (first) => {
    const script = `${first} trap "echo trap" USR1; ${program('')} & wait; wait $! && echo whole`;
    const { worker } = await start(`bash -c '${script}'`);
    worker.send(signal('USR1'));
    await prints('trap');
    openGate('end');
    expect([(await worker.next('ended')).status, printed()]).toEqual([0, ['trap', 'whole']]);
  });

  it.each(['USR1', 'INT', 'KILL'])('ends a task that has no handler, and all its line: %s', async (name) => {
    const { worker } = await start(`${program('')}; echo next`);
    worker.send(signal(name));
    expect([(await worker.next('ended')).status, printed()]).toEqual([constants.signals[`SIG${name}`], []]);
  });

  it('does nothing to a task whose program ignores it', async () => {
    const { worker } = await start(program('$SIG{USR1} = "IGNORE"; $SIG{USR2} = sub { print "USR2\\n" }'));
    worker.send(signal('USR1')).send(signal('USR2'));
    await prints('USR2');
    openGate('end');
    expect((await worker.next('ended')).status).toBe(0);
  });

  it('is not sent again for the next worker', async () => {
    const keeper = await start(program());
    const first = signal('USR1');
    keeper.worker.send(first);
    await prints('USR1');
    keeper.worker.socket.destroy();
    keeper.reconnect().hello().send(first).send(signal('USR2'));
    await prints('USR2');
    expect(printed()).toEqual(['USR1', 'USR2']);
  });
});

describe('a task that was stopped by a signal', () => {
  it.each([
    ['a stop', 'STOP', TERMINATE, 'STOPPED'],
    ['its timeout', 'TSTP', { kind: 'retime', timeoutMs: 1 }, 'TIMEOUT'],
  ])('acts on the SIGTERM of %s', async (_, name, end, stoppedFor) => {
    const { worker, leader } = await start(program('$SIG{TERM} = sub { print "saved\\n"; exit }'), {
      graceMs: HOUR,
    });
    worker.send(signal(name));
    await until(() => stateOf(leader) === 'T');
    worker.send(end);
    expect([await worker.next('ended'), printed()]).toMatchObject([{ stoppedFor }, ['saved']]);
  });

  it('is woken by no renewal, and by CONT only with a lease', async () => {
    const { worker, leader } = await start(program(), { leaseEndsAtMs: uptimeMs() + 2000 });
    const lapse = () => until(() => worker.hello().heard.some(({ paused }) => paused));
    // The answer to a hello follows all that the keeper does about earlier requests.
    const settled = async (): Promise<unknown> => {
      worker.heard.length = 0;
      await worker.hello().next('enforced');
      return stateOf(leader);
    };
    worker.send(signal('STOP'));
    await lapse();
    worker.send({ kind: 'renew', leaseEndsAtMs: uptimeMs() + 1000 });
    await until(() => worker.heard.some(({ text }) => String(text).includes('resumed')));
    expect(await settled()).toBe('T');
    await lapse();
    worker.send(signal('CONT'));
    expect(await settled()).toBe('T');
    worker.send({ kind: 'renew', leaseEndsAtMs: uptimeMs() + HOUR }).send(signal('USR1'));
    await prints('USR1');
  });
});

describe('a warning', () => {
  it('comes again once the timeout is raised, and the last timeout is the one told', async () => {
    const { worker } = await start(program(), { ...WARNING, warningMs: HOUR, timeoutMs: 3 * HOUR });
    for (const times of [1, 2]) {
      worker.send({ kind: 'retime', timeoutMs: 3 * HOUR }).send({ kind: 'retime', timeoutMs: HOUR + 1 });
      await until(() => printed().length === times);
    }
    worker.send({ kind: 'retime', timeoutMs: 1 });
    await prints('TERM');
    worker.send({ kind: 'retime', timeoutMs: HOUR }).send(signal('KILL'));
    expect(await worker.next('ended')).toMatchObject({ stoppedFor: 'TIMEOUT', timeoutMs: 1 });
    expect(printed().slice(0, 3)).toEqual(['USR1', 'USR1', 'TERM']);
  });

  it.each([0, 1])("of the worker's drain and the cluster's is one, in order %i", async (order) => {
    const { worker } = await start(program(), WARNING);
    const own = { kind: 'stop', warnAtMs: 0, termAtMs: 1e14, killAtMs: 1e14 };
    const both = [own, signal('USR1', { isWarning: 1 })];
    worker.send(both[order]!);
    await prints('USR1');
    worker.send(both[1 - order]!).send(signal('USR2'));
    await prints('USR2');
    expect(printed()).toEqual(['USR1', 'USR2']);
  });

  /** What Deadlines.pm calls for in each second, with the timeout changed at some of them. */
  function timeline(
    timeout: number | undefined,
    warning: number,
    changes: Record<number, number> = {},
  ): string {
    const script = `use Deadlines; my ($timeout, $warning, %changes) = @ARGV;
      my $it = Deadlines->new({ timeoutMs => $timeout || undef, warningMs => $warning, graceMs => 10_000 }, 0, 1);
      for (my ($now, $was_stopped) = (0); $now <= 500_000; $now += 500) {
        $it->retime($changes{$now}, $now) if exists $changes{$now};
        $it->advance($now);
        printf 'warn %d, ', $now / 1000 if $it->take_warning($now);
        printf 'term %d, ', $now / 1000 if $it->stopped_for && !$was_stopped++;
        printf('kill %d', $now / 1000), last if $it->must_kill($now);
      }`;
    const seconds = [timeout ?? 0, warning, ...Object.entries(changes).flat()];
    const args = seconds.map((each) => String(Number(each) * 1000));
    return execFileSync('perl', ['-I', SOURCE, '-e', script, ...args], { encoding: 'utf8' });
  }

  it.each([
    ['before the timeout', 100, 30, {}, 'warn 70, term 100, kill 110'],
    ['halfway, if it is as long as the timeout', 60, 90, {}, 'warn 30, term 60, kill 70'],
    ['later, if the timeout is raised before it', 100, 30, { 50: 200 }, 'warn 170, term 200, kill 210'],
    ['again, if it is raised afterwards', 100, 30, { 80: 200 }, 'warn 70, warn 170, term 200, kill 210'],
    ['once, if it is raised by little', 100, 30, { 80: 105 }, 'warn 70, term 105, kill 115'],
    ['once, if it is lowered afterwards', 100, 90, { 15: 60 }, 'warn 10, term 60, kill 70'],
    ['at once, if it is lowered to near', 400, 30, { 80: 100 }, 'warn 80, term 100, kill 110'],
    ['never, if it is lowered into the past', 400, 30, { 80: 10 }, 'term 80, kill 90'],
    ['before a timeout that is set later', undefined, 30, { 20: 100 }, 'warn 70, term 100, kill 110'],
    ['never, if it is lifted', 100, 30, { 50: 0 }, ''],
    ['once, if it is raised too late', 100, 30, { 105: 400 }, 'warn 70, term 100, kill 110'],
  ])('comes %s', (_, timeout, warning, changes, expected) => {
    expect(timeline(timeout, warning, changes)).toBe(expected);
  });
});
