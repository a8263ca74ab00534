// A real worker that is killed and started again, and the keepers that it left.
import fs from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { filesIn, MockGateway, stateOf, type Task, until } from './mock-gateway.js';

let gateway: MockGateway;
beforeEach(() => {
  gateway = new MockGateway();
});
afterEach(() => gateway.close());

const { at, gate, openGate } = filesIn(() => gateway.dir);
const keeperFile = (name: string) => at(`worker/state/keepers/${name}`);
const logged = (text: string) =>
  until(() =>
    gateway.stdout
      .split('\n')
      .slice(0, -1)
      .find((line) => line.includes(text)),
  ).then(JSON.parse);

/** Makes the keepers of a running worker those of another release. */
type Patch = Record<string, [string | RegExp, string]>;

/** As release 0.1.0: another title, no socket, and no deadlines. */
const WITHOUT_SOCKET: Patch = {
  'main.pl': [' lock=$settings{lock}', '/state/lock'],
  'Listener.pm': ['sub listen_on {', 'sub listen_on { return;'],
  'Task.pm': ['sub enforce_deadlines {', 'sub enforce_deadlines { return;'],
};

/** Starts a worker and a task, and kills the worker. */
async function orphan(line: string, flags = ['--orphan-timeout', '5m'], patch: Patch = {}, task: Task = {}) {
  await gateway.start(flags);
  for (const [name, [from, to]] of Object.entries(patch)) {
    const source = fs.readFileSync(keeperFile(`program/${name}`), 'utf8');
    expect(source).toMatch(from);
    fs.writeFileSync(
      keeperFile(`program/${name}`),
      source.replace(from, () => to),
    );
  }
  const attempt = gateway.put(['sh', '-c', `echo $PPID; ${line}`], { graceMs: 50_000, ...task });
  const keeper = Number(await until(() => gateway.output(attempt)));
  await gateway.signal('SIGKILL');
  return { attempt, keeper };
}

describe('a restarted worker', () => {
  it('hears the end through the socket, however long the path of its folder', async () => {
    const dir = at(`${'deep/'.repeat(40)}worker`);
    const flags = ['--dir', dir, '--orphan-timeout', '5m'];
    const { attempt, keeper } = await orphan(`${gate('go')}; exit 7`, flags);
    // The result cannot come by way of its file.
    fs.mkdirSync(join(dir, `state/spool/${attempt}.end`));
    await gateway.start(flags);
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'EXITED', exitCode: 7 });
    await until(() => !fs.existsSync(`/proc/${keeper}/cwd`));
    await until(() => fs.readdirSync(join(dir, 'state/keepers')).join() === 'program');
  });

  it('stops a task whose keeper has no socket, and gives its children their grace period', async () => {
    const child = `trap '${gate('go')}; echo saved; exit' TERM; touch ${at('ready')}; while :; do sleep 0.02; done`;
    const { attempt, keeper } = await orphan(
      `setsid sh -c "${child}" & echo $$ >${at('leader')}; wait`,
      undefined,
      WITHOUT_SOCKET,
    );
    await until(() => fs.existsSync(at('ready')));
    const leader = await until(
      () => fs.existsSync(at('leader')) && parseInt(fs.readFileSync(at('leader'), 'utf8')),
    );
    await gateway.start();
    expect(await logged('cannot reach a keeper')).toMatchObject({ keeper });
    gateway.update(attempt, { phase: 'stop' });
    await until(() => !fs.existsSync(`/proc/${leader}`));
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'STOPPED', stdout: `${keeper}\nsaved\n` });
  });

  it('enforces the timeout of such a task', async () => {
    const { attempt } = await orphan(`trap '' TERM; sleep 600`, undefined, WITHOUT_SOCKET, {
      timeoutMs: 1000,
      graceMs: 100,
    });
    await gateway.start();
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'TIMEOUT', signal: 'SIGKILL' });
  });

  it('ends such a task before its hello if the journal is gone', async () => {
    const { attempt, keeper } = await orphan('sleep 600', undefined, WITHOUT_SOCKET);
    fs.rmSync(at('worker/state/journal.jsonl'));
    await gateway.start();
    expect(stateOf(keeper)).toBeUndefined();
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'LOST', stdout: `${keeper}\n` });
  });

  it('says so when a keeper speaks another version, and loses nothing', async () => {
    const patch: Patch = { 'Protocol.pm': ['$VERSION, quoted($attempt)', '99, quoted($attempt)'] };
    const { attempt, keeper } = await orphan(`${gate('go')}; echo more; exit 8`, undefined, patch);
    await gateway.start();
    await logged('a keeper speaks version 99 of the protocol, and this worker version 2');
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ exitCode: 8, stdout: `${keeper}\nmore\n` });
  });

  it('ignores the fields and kinds that it does not know', async () => {
    const more =
      '"colour":"red"}\n{"kind":"dance"}\n{"kind":"log","text":"still understood","shape":"round"}';
    const patch: Patch = { 'Protocol.pm': ['"memo":%s}', `"memo":%s,${more}`] };
    const { attempt } = await orphan(`${gate('go')}; exit 9`, undefined, patch);
    gateway.stdout = '';
    await gateway.start();
    await logged('keeper: still understood');
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ exitCode: 9 });
  });

  it('logs what a keeper said and did while no worker ran', async () => {
    const { attempt, keeper } = await orphan('sleep 600', ['--orphan-timeout', '0s']);
    await until(() => fs.existsSync(at(`worker/state/spool/${attempt}.end`)));
    await gateway.start();
    expect(await logged(`attempt ${attempt}: killed the task: no worker came back`)).toMatchObject({
      keeper,
    });
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'LOST' });
  });

  it('logs the standard error of a living keeper as soon as it has reconnected', async () => {
    const { attempt, keeper } = await orphan(gate('go'));
    fs.appendFileSync(`/proc/${keeper}/fd/2`, 'something is wrong\n');
    await gateway.start();
    expect(await logged('keeper: something is wrong')).toMatchObject({ keeper });
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ exitCode: 0 });
    expect(gateway.stdout.match(/something is wrong/g)).toHaveLength(1);
  });
});

describe('a worker', () => {
  it("logs Perl's own words when a keeper cannot start", async () => {
    await gateway.start();
    fs.rmSync(keeperFile('program/Task.pm'));
    expect(await gateway.run(['true'])).toMatchObject({ reason: 'LOST' });
    await logged("keeper: Can't locate Task.pm");
    expect(await logged('a keeper failed')).toMatchObject({ exitCode: expect.any(Number) });
  });
});
