import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer as createHttpServer, request } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo, Server } from 'node:net';
import { dirname } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { cacheFolder } from '#servers';
import { BERTH, until, type CommandOptions, type Sandbox } from '#testing';
import { ownSandbox, sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ worker: { standInGpus: 1 } });
const { httpUrl: url } = cluster.record;
const { secret } = await cluster.client.createToken({ name: 'ada', role: 'submitter', projects: ['vision'] });

/** Someone with a home of their own, and no BERTH_* variable. */
function newUser(box: Sandbox = ownSandbox()) {
  box.folder.create();
  fs.symlinkSync(box.folder.path, box.at('.berth'));
  const env = { HOME: box.dir, BERTH_DIR: undefined, BERTH_CACHE_DIR: cacheFolder() };
  const berth = (line: string, options: CommandOptions = {}) =>
    box.spawn(line.split(' '), { ...options, env: { ...env, ...options.env } }).done;
  return {
    box,
    berth,
    file: box.at('config/berth/login.json'),
    logIn: () => berth(`login ${url}`, { input: `${secret}\n` }),
    whoami: async (more = {}) => JSON.parse((await berth('whoami --json', { env: more })).stdout),
  };
}

async function listening(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** Runs a shell line on a pseudo-terminal. */
function onTerminal(line: string, box: Sandbox, more = {}) {
  const PATH = `${dirname(BERTH)}:${process.env.PATH}`;
  const env = { PATH, HOME: box.dir, SHELL: '/bin/sh', TERM: 'dumb', ...more };
  const child = spawn('script', ['-qec', line, '/dev/null'], { env, cwd: box.dir });
  const terminal = {
    screen: '',
    type: (keys: string) => child.stdin.write(keys),
    see: (text: string) => until(() => terminal.screen.includes(text), `${text} on the terminal`),
  };
  child.stdout.setEncoding('utf8').on('data', (text) => (terminal.screen += text));
  onTestFinished(({ task }) => {
    if (task.result?.state === 'fail') console.error(terminal.screen);
    child.kill('SIGKILL');
  });
  return terminal;
}

describe('berth login', () => {
  it('keeps a token that the cluster accepts in a private file, until logout', async () => {
    const { berth, file, logIn, whoami } = newUser();
    expect(await berth(`login ${url}`, { input: 'wrong' })).toMatchObject({ code: 1, stdout: '' });
    expect(await berth(`login ${url}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no token'),
    });
    expect(fs.existsSync(dirname(file))).toBe(false);

    expect(await logIn()).toMatchObject({ code: 0, stdout: expect.stringContaining('as ada'), stderr: '' });
    expect([file, dirname(file)].map((path) => fs.statSync(path).mode & 0o777)).toEqual([0o600, 0o700]);
    expect(await whoami()).toMatchObject({ actor: 'ada', url, chosenBy: 'login' });
    expect((await berth('status')).stdout).toContain(`Commands go to ${url}, where you logged in.`);

    expect((await berth('logout')).stdout).toBe(`Logged out of ${url}.\n`);
    expect(fs.readdirSync(dirname(file))).toEqual([]);
    expect((await berth('jobs')).stderr).toContain('no cluster is up');
  });

  it('asks for the token without showing it', async () => {
    const terminal = onTerminal(`berth login ${url}`, ownSandbox());
    await terminal.see(`Token for ${url}:`);
    terminal.type(`${secret}\r`);
    await terminal.see('Logged in');
    expect(terminal.screen).not.toContain(secret);
  });

  it('gives way to BERTH_URL and BERTH_DIR, and sends its token to no other address', async () => {
    const { box, berth, logIn, whoami } = newUser();
    await logIn();
    const heard: unknown[] = [];
    const stranger = createHttpServer(({ headers }, response) => (heard.push(headers), response.end()));
    const other = `http://127.0.0.1:${await listening(stranger)}`;
    for (const BERTH_URL of [other, `${other},${url}`])
      expect((await berth('jobs', { env: { BERTH_URL } })).stderr).toContain('BERTH_URL needs a token');
    expect(heard).toEqual([]);
    expect(await whoami({ BERTH_URL: `${url}/` })).toMatchObject({ actor: 'ada', chosenBy: 'BERTH_URL' });
    expect(await whoami({ BERTH_DIR: cluster.folder.path })).toMatchObject({ role: 'administrator' });
    expect((await berth('jobs', { env: { BERTH_DIR: box.at('none') } })).stderr).toContain(
      'no cluster is up',
    );
  });

  it('mends a file that others can read, and refuses one that they can change or that is damaged', async () => {
    const { berth, file, logIn } = newUser();
    await logIn();
    fs.chmodSync(file, 0o644);
    expect(await berth('jobs')).toMatchObject({ code: 0, stderr: expect.stringContaining('could read') });
    expect(fs.statSync(file).mode & 0o777).toBe(0o600);
    fs.writeFileSync(file, `{"token": ${secret}`);
    const damaged = await berth('jobs');
    expect(damaged).toMatchObject({ code: 1, stderr: expect.stringContaining('holds no login') });
    expect(damaged.stderr).not.toContain(secret.slice(0, 10));
    fs.chmodSync(file, 0o666);
    expect(await berth('jobs')).toMatchObject({ code: 1, stderr: expect.stringContaining('can be changed') });
    expect((await logIn()).code).toBe(0);
  });

  it("keeps the cluster's certificate authority", async () => {
    const { box, berth, whoami } = newUser();
    const selfSigned = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=berth';
    const rest = '-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem';
    execFileSync('openssl', `${selfSigned} ${rest}`.split(' '), { cwd: box.dir, stdio: 'ignore' });
    const [key, cert] = ['key.pem', 'ca.pem'].map((name) => fs.readFileSync(box.at(name)));
    const proxy = createServer({ key, cert }, (asked, response) => {
      const { method, headers } = asked;
      asked.pipe(request(url + asked.url, { method, headers }, (answer) => answer.pipe(response)));
    });
    const line = `login https://127.0.0.1:${await listening(proxy)} --token-file token`;
    fs.writeFileSync(box.at('token'), secret);
    expect(await berth(line)).toMatchObject({ code: 1, stderr: expect.stringContaining('--ca') });
    expect((await berth(`${line} --ca ca.pem`)).code).toBe(0);
    fs.rmSync(box.at('ca.pem'));
    expect(await whoami()).toMatchObject({ actor: 'ada' });
  });
});

it('turns to the cluster that "berth up" starts, and gives up on its frozen worker', async () => {
  const { box, berth, logIn, whoami } = newUser();
  await logIn();
  expect((await berth('up --detach')).stderr).toContain(`no longer to ${url}; "berth login" returns there`);
  expect(await whoami()).toMatchObject({ role: 'administrator', chosenBy: 'default' });
  await berth('login');
  expect(await whoami()).toMatchObject({ actor: 'ada', chosenBy: 'login' });

  const pid = box.pid('local-1')!;
  process.kill(pid, 'SIGSTOP');
  const { code, stderr } = await berth('up --detach');
  expect([code, stderr]).toEqual([1, expect.stringContaining('waiting for local-1, which is frozen')]);
  expect(stderr).toContain(`kill -CONT ${pid}`);
  process.kill(pid, 'SIGCONT');
});

describe('completion in bash', () => {
  const SETUP = `source <(berth completion bash); bind -x '"\\C-t": echo "<$READLINE_LINE>"; READLINE_LINE='\n`;

  it('finishes flags, files, nodes and jobs, and never lets a name be run', async () => {
    const box = ownSandbox();
    const names = ['tune:lr', 'evil$(touch${IFS}ran)', 'evil`touch ran`', 'evil*'];
    const ids = await Promise.all(
      names.map((name) => cluster.client.submit({ command: ['true'], name, hold: true })),
    );
    fs.writeFileSync(box.at('my jobs.yaml'), '');
    const terminal = onTerminal('bash --norc', box, { BERTH_DIR: cluster.folder.path });
    terminal.type(SETUP);
    for (const [typed, finished] of [
      ['berth run --timeo', 'berth run --timeout '],
      ['berth jobs --state=r', 'berth jobs --state=running '],
      ['berth apply -f my', 'berth apply -f my\\ jobs.yaml '],
      ['berth run -- python --timeo', 'berth run -- python --timeo'],
      ['berth drain lo', 'berth drain local-1 '],
      ['berth logs tune:', 'berth logs tune:lr '],
      ['berth logs evi', 'berth logs evi'],
      [`berth cancel ${ids[1]!.slice(0, -2)}`, `berth cancel ${ids[1]} `],
    ]) {
      // On a busy machine the cluster may miss the second that a Tab gives it.
      await until(async () => {
        const from = terminal.screen.length;
        terminal.type(`${typed}\t\x14`);
        const [, line] = await until(() => /<(berth .*)>/.exec(terminal.screen.slice(from)), 'the line');
        return line === finished;
      }, `Tab to give "${finished}"`);
    }
    expect(fs.existsSync(box.at('ran'))).toBe(false);
  });

  it('offers nothing, and says nothing, when the cluster does not answer', async () => {
    const env = { BERTH_URL: `http://127.0.0.1:${await listening(createHttpServer())}`, BERTH_TOKEN: 't' };
    const outcome = await cluster.spawn(['__complete', '--', 'berth logs '], { env }).done;
    expect(outcome).toEqual({ code: 0, stdout: 'words\n', stderr: '' });
  });
});

describe('work that no node could hold', () => {
  const TOLD = 'the only node lacks a GPU of model H100 (it has stand-in)';

  it('is accepted with a warning that names the model, as "why" does', async () => {
    const { code, stdout, stderr } = await cluster.berth('run', '-d', '--gpu-model', 'H100', '--', 'true');
    const id = stdout.trim();
    expect([code, stderr]).toEqual([0, `berth: ${id}: cannot start until a suitable node joins: ${TOLD}\n`]);
    expect(await cluster.output('why', id)).toContain(TOLD);
    expect((await cluster.berth('run', '-d', '--gpu-model', 'stand-in', '--', 'true')).stderr).toBe('');
  });

  it('is warned of once for all such jobs in a file', async () => {
    const jobs = ['a', 'b', 'c'].map((name) => ({
      kind: 'Job',
      name,
      command: ['true'],
      gpuModel: name === 'b' ? undefined : 'H100',
    }));
    const { code, stderr } = await cluster.spawn(['apply', '-f', '-'], { input: JSON.stringify(jobs) }).done;
    expect([code, stderr]).toEqual([
      0,
      `berth: a and c: cannot start until a suitable node joins: ${TOLD}\n`,
    ]);
  });

  it('is warned of when an update or a retry makes it so', async () => {
    const job = await cluster.client.submit({ command: ['true'], hold: true });
    expect((await cluster.berth('update', job, '--gpu-model', 'H100')).stderr).toContain(TOLD);
    await cluster.client.command('job.cancel', { job });
    expect((await cluster.berth('retry', job)).stderr).toContain(TOLD);
  });

  it('is warned of when it is a group', async () => {
    const { stderr } = await cluster.berth('group', 'create', 'wide', '--bundle', 'gpu-model=H100');
    expect(stderr).toContain(TOLD);
  });
});
