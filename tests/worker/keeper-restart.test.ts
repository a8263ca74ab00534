// A real worker that is killed and started again, and the keepers that it left.
import fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { MockGateway, until } from './mock-gateway.js';

let gateway: MockGateway;
beforeEach(() => {
  gateway = new MockGateway();
});
afterEach(() => gateway.close());

const at = (name: string) => join(gateway.dir, name);
const gate = (name: string) => `until [ -e ${at(name)} ]; do sleep 0.02; done`;
const openGate = (name: string) => fs.writeFileSync(at(name), '');
const keeperFile = (name: string) => at(`worker/state/keepers/${name}`);
const logged = (text: string) =>
  until(() =>
    gateway.stdout
      .split('\n')
      .slice(0, -1)
      .find((line) => line.includes(text)),
  ).then(JSON.parse);

/** Starts a worker and a task, and kills the worker. */
async function orphan(line: string, flags = ['--orphan-timeout', '5m']) {
  await gateway.start(flags);
  const attempt = gateway.put(['sh', '-c', `echo $PPID; ${line}`], { graceMs: 50_000 });
  const keeper = Number(await until(() => gateway.output(attempt)));
  await gateway.signal('SIGKILL');
  return { attempt, keeper };
}

/** Answers in the place of a keeper, whose task runs on. */
function answerFor(keeper: number, messages: object[]) {
  fs.rmSync(keeperFile(`${keeper}.sock`));
  const server = createServer((socket) => {
    socket.on('error', () => undefined).end(messages.map((each) => `${JSON.stringify(each)}\n`).join(''));
    socket.resume();
  }).listen(keeperFile(`${keeper}.sock`));
  onTestFinished(() => {
    server.close();
  });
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
    const { attempt, keeper } = await orphan(`setsid sh -c "${child}" & echo $$ >${at('leader')}; wait`);
    await until(() => fs.existsSync(at('ready')));
    const leader = await until(
      () => fs.existsSync(at('leader')) && parseInt(fs.readFileSync(at('leader'), 'utf8')),
    );
    fs.rmSync(keeperFile(`${keeper}.sock`));
    await gateway.start();
    expect(await logged('cannot reach a keeper')).toMatchObject({ keeper, attempt });
    gateway.update(attempt, { phase: 'stop' });
    await until(() => !fs.existsSync(`/proc/${leader}`));
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'STOPPED', stdout: `${keeper}\nsaved\n` });
  });

  it('says so when a keeper speaks another version, and loses nothing', async () => {
    const { attempt, keeper } = await orphan(`${gate('go')}; echo more; exit 8`);
    answerFor(keeper, [
      { kind: 'hello', version: 99, attempt },
      { kind: 'failed', step: 'fork', errno: 1 },
    ]);
    await gateway.start();
    await logged('a keeper speaks version 99 of the protocol, and this worker version 1');
    openGate('go');
    expect(await gateway.outcome(attempt)).toMatchObject({ exitCode: 8, stdout: `${keeper}\nmore\n` });
  });

  it('ignores the fields and kinds that it does not know', async () => {
    const { attempt, keeper } = await orphan(`${gate('go')}; exit 9`);
    answerFor(keeper, [
      { kind: 'hello', version: 1, attempt, colour: 'red' },
      { kind: 'dance' },
      { kind: 'log', text: 'still understood', shape: 'round' },
    ]);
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
