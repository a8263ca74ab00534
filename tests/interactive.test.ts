import { spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { LIMITS } from '#contracts';
import { BERTH, RunningCommand, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 } });
const { client } = cluster;
const digestOf = (data) => createHash('sha256').update(data).digest('hex');
const stateOf = async (job) => (await client.query('job.get', { job })).state;
const named = (name) => until(async () => (await client.query('job.list', { search: name })).jobs[0]?.id);

const [CTRL_C, CTRL_Z] = ['\x03', '\x1a'];
const BASH = 'env PS1=task: bash --norc --noediting';

/** Gives no wait for the start: the commands under test do that. */
async function submit(job) {
  const id = await client.submit({ command: ['sleep', '600'], cpu: 0.1, ...job });
  onTestFinished(() => client.command('job.cancel', { job: id, force: true }).catch(() => undefined));
  return id;
}

/** A pipeline in which `berth` is the program under test. */
function shell(line) {
  const env = { BERTH_DIR: cluster.folder.path };
  return new RunningCommand(['sh', '-c', `berth() { "$0" "$@"; }; ${line}`, BERTH], { env, cwd: cluster.dir })
    .done;
}

/** Runs `berth` on a pseudo-terminal of 100 by 30, which util-linux's `script` makes. */
function onTerminal(args) {
  const line = `stty cols 100 rows 30; tty; before=$(stty -g); sh -c 'echo pid $$; exec "$0" "$@"' ${BERTH} ${args}
    echo "exit $? $([ $before = $(stty -g) ] && echo restored || echo raw)"`;
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('BERTH_'));
  const env = { ...Object.fromEntries(inherited), BERTH_DIR: cluster.folder.path, SHELL: '/bin/sh' };
  const child = spawn('script', ['-qc', line, '/dev/null'], { env, cwd: cluster.dir });
  let screen = '';
  let seen = 0;
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text));
  onTestFinished(({ task }) => {
    if (task.result?.state === 'fail') console.error(screen.slice(-5000));
    child.kill('SIGKILL');
  });
  const terminal = {
    output: child.stdout,
    type: (keys) => child.stdin.write(keys),
    /** Waits for something after what was last seen. */
    async see(pattern) {
      const found = await until(() => pattern.exec(screen.slice(seen)), `${pattern} on the terminal`);
      seen += found.index + found[0].length;
      return found;
    },
    resize: (columns, rows) =>
      new RunningCommand([
        'stty',
        '-F',
        /\/dev\/pts\/\d+/.exec(screen)[0],
        'cols',
        columns,
        'rows',
        rows,
      ]).output(),
    kill: (signal) => process.kill(Number(/pid (\d+)/.exec(screen)[1]), signal),
    ending: async () => (await terminal.see(/exit (\d+ (?:restored|raw))/))[1],
  };
  return terminal;
}

describe('berth run --pty', () => {
  it('gives bash a terminal, with early keys, its size, Ctrl-C and job control', async () => {
    const terminal = onTerminal(`run --pty -- ${BASH}`);
    terminal.type('secret=typed-early; stty size\n');
    await terminal.see(/30 100\s+task:/);

    terminal.type(`sh -c 'trap "stty size" WINCH CONT; echo "$0"ing; while :; do sleep 0.05; done' wait\n`);
    await terminal.see(/waiting/);
    await terminal.resize('120', '40');
    await terminal.see(/40 120/);
    terminal.type(CTRL_Z);
    await terminal.see(/Stopped.*task:/s);
    terminal.type('fg\n');
    await terminal.see(/40 120/);
    terminal.type(CTRL_C);
    await terminal.see(/task:/);

    // A bare line feed must reach our terminal as it is, or full-screen programs draw in the wrong place.
    terminal.type('stty -onlcr; echo "$secret"; exit 7\n');
    await terminal.see(/typed-early\n/);
    expect(await terminal.ending()).toBe('7 restored');
    const ledger = JSON.stringify(await cluster.events());
    expect(ledger).toContain('"kind":"terminal"');
    expect(ledger).not.toContain('typed-early');
  });

  it('skips the backlog of a flood on Ctrl-C, and still exits with 0', async () => {
    const terminal = onTerminal(`run --pty --name flood -- ${BASH}`);
    await terminal.see(/task:/);
    terminal.output.pause();
    terminal.type('head -c 8000000 /dev/zero; echo flooded$?; sleep 600\n');
    const id = await named('flood');
    await until(async () => {
      const { body } = await client.bytes('output.read', { job: id, before: Number.MAX_SAFE_INTEGER });
      return Buffer.from(body).includes('flooded0');
    });
    terminal.type(`${CTRL_C}exit 0\n`);
    terminal.output.resume();
    const [shown] = await terminal.see(/^.*flooded0/s);
    expect(shown.includes('skipping what was printed before Ctrl-C')).toBe(true);
    expect(shown.length).toBeLessThan(4_000_000);
    expect(await terminal.ending()).toBe('0 restored');
  });

  it('cancels on Ctrl-C while the job only waits', async () => {
    const terminal = onTerminal('run --pty --name huge --cpu 1000 -- bash');
    await terminal.see(/is waiting/);
    terminal.type(CTRL_C);
    expect(await terminal.ending()).toBe('130 restored');
    expect(await stateOf(await named('huge'))).toBe('CANCELLED');
  });

  it('leaves the task to berth attach after the escape or a kill, and follows it into a rerun', async () => {
    const first = onTerminal(`run --pty --name kept --retries 1 -- ${BASH}`);
    await first.see(/task:/);
    first.type('n=1; echo before$n\r~.');
    expect(await first.ending()).toBe('1 restored');
    const id = await named('kept');

    const second = onTerminal(`attach ${id}`);
    second.type('echo during$((++n))\n');
    await second.see(/before1.*during2/s);
    second.kill('SIGKILL');

    const third = onTerminal(`attach ${id}`);
    third.type('echo after$((++n)); exit 1\n');
    await third.see(/after3.*task:/s);
    third.type('exit $((BERTH_ATTEMPT + 40))\n');
    expect(await third.ending()).toBe('42 restored');
  });
});

describe('berth exec', () => {
  it("runs in the task's folder and environment, with every byte of its streams and its exit code", async () => {
    const data = randomBytes(3 * 2 ** 20);
    mkdirSync(cluster.at('home'));
    writeFileSync(cluster.at('data'), data);
    const id = await submit({ array: 2, env: { COLOUR: 'teal' }, cwd: cluster.at('home') });
    const line = 'echo "$COLOUR $BERTH_TASK_INDEX $(pwd)" >&2; cat; exit 3';
    expect(await shell(`berth exec ${id} --task 1 -- sh -c '${line}' < data > copy`)).toMatchObject({
      code: 3,
      stderr: `teal 1 ${cluster.at('home')}\n`,
    });
    expect(digestOf(readFileSync(cluster.at('copy')))).toBe(digestOf(data));
    expect(JSON.stringify(await cluster.events('tunnel.opened', { job: id }))).not.toContain('COLOUR');
  });

  it('exits as a shell would for a missing program and a signal, and not with 0 if the task ends first', async () => {
    const id = await submit();
    expect(await cluster.berth('exec', id, '--', 'no-such-program')).toMatchObject({
      code: 127,
      stderr: expect.stringContaining('cannot run "no-such-program"'),
    });
    const [signalled, outlived] = [1, 2].map(() =>
      cluster.spawn(['exec', id, '--', 'sh', '-c', 'echo ready; exec sleep 600']),
    );
    await until(() => signalled.stdout && outlived.stdout);
    signalled.child.kill('SIGINT');
    expect(await signalled.done).toMatchObject({ code: 130, stderr: '' });
    await client.command('job.cancel', { job: id, force: true });
    expect((await outlived.done).code).toBeGreaterThan(0);
  });

  it('has a terminal when we do, and hangs up only the command when we leave', async () => {
    const id = await submit();
    const hungUp = cluster.at('hung-up');
    const terminal = onTerminal(`exec ${id} -- ${BASH}`);
    terminal.type(`trap 'touch ${hungUp}' EXIT; stty size\n`);
    await terminal.see(/30 100\s+task:/);
    terminal.kill('SIGHUP');
    expect(await terminal.ending()).toBe('129 restored');
    await until(() => existsSync(hungUp));
    expect(await stateOf(id)).toBe('RUNNING');
  });
});

describe('berth forward', () => {
  /** Answers, once the client has ended, with the attempt's number and all that it was sent. */
  const SERVER = `require('net').createServer({ allowHalfOpen: true }, async (socket) => {
    const chunks = [Buffer.from(process.env.BERTH_ATTEMPT)];
    socket.on('error', () => {}).on('data', (chunk) => chunks.push(chunk));
    socket.on('end', () => String(chunks[1]) === 'fail' ? process.exit(1) : socket.end(Buffer.concat(chunks)));
  }).listen(process.env.BERTH_TASK_PORT, '127.0.0.1')`;

  async function ask(address, data) {
    const [host, port] = address.split(':');
    const socket = connect({ host, port: Number(port) }).end(data);
    return Buffer.concat(await socket.toArray());
  }

  it("reaches the task's port with many connections, through a rerun, until the job ends", async () => {
    const start = cluster.at('start');
    const id = await submit({
      command: [
        'sh',
        '-c',
        `until [ -e ${start} ]; do sleep 0.05; done; exec "$0" -e "$1"`,
        process.execPath,
        SERVER,
      ],
      port: true,
      retries: 1,
    });
    const forward = cluster.spawn(['forward', id]);
    const [address] = await until(() => /^127\.0\.0\.1:\d+(?=\n)/.exec(forward.stdout));
    const answers = (text) => async () => String(await ask(address, '').catch(() => '')) === text;

    await once(connect(Number(address.split(':')[1]), '127.0.0.1').resume(), 'error');
    await until(() => /refused on local-1: nothing listens on port \d+/.test(forward.stderr));
    writeFileSync(start, '');
    await until(answers('1'));

    const data = [3 * 2 ** 20, 2 ** 20, 1].map((size) => randomBytes(size));
    const echoes = await Promise.all(data.map((each) => ask(address, each)));
    expect(echoes.map((echo) => digestOf(echo.subarray(1)))).toEqual(data.map(digestOf));

    // More than a tunnel holds at once, so each must have freed its channel.
    const numbers = Array.from({ length: LIMITS.tunnelChannels + 10 }, (_, number) => String(number));
    const replies = await Promise.all(numbers.map((number) => ask(address, number)));
    expect(replies.map(String)).toEqual(numbers.map((number) => `1${number}`));

    await ask(address, 'fail').catch(() => undefined);
    await until(answers('2'));
    await client.command('job.cancel', { job: id });
    expect(await forward.done).toMatchObject({ code: 0, stderr: expect.stringContaining('was cancelled') });
  });
});

it('refuses another submitter of the same project', async () => {
  const tokenOf = async (name) =>
    (await client.createToken({ name, role: 'submitter', projects: ['lab'] })).secret;
  const [owner, other] = await Promise.all(['ada', 'bob'].map(tokenOf));
  const job = { command: ['sleep', '600'], project: 'lab', pty: { columns: 80, rows: 24 } };
  const id = await cluster.clientOf(owner).submit(job);
  onTestFinished(() => client.command('job.cancel', { job: id, force: true }));
  const as = (token, ...args) => cluster.spawn(args, { env: { BERTH_TOKEN: token } }).done;
  expect(await as(owner, 'exec', id, '--', 'echo', 'mine')).toMatchObject({ code: 0, stdout: 'mine\n' });
  for (const args of [
    ['exec', id, '--', 'true'],
    ['forward', id, '0:80'],
    ['attach', id],
  ])
    expect(await as(other, ...args)).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('owner'),
    });
  expect(await cluster.events('tunnel.opened', { job: id })).toHaveLength(1);
});
