// Images from the command line to the task, with a real registry. The many cases are in worker/containers.test.ts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { connect } from 'node:net';
import { afterAll, expect, it, onTestFinished } from 'vitest';
import { BERTH, buildImage, script, TestRegistry, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const [cluster, registry] = await Promise.all([
  sharedCluster({ replicas: { autoscaler: 0 } }),
  TestRegistry.start(),
]);
afterAll(() => registry.close());
const { client } = cluster;

const recipe = (version: string) => ({
  config: {
    Entrypoint: ['/bin/greet'],
    Cmd: ['world'],
    Env: ['PATH=/bin', 'WORD=hello'],
    WorkingDir: '/app',
  },
  layers: [{ 'bin/greet': script('echo "$WORD $* from $PWD"'), version }],
});
const first = await buildImage(recipe('first'));
await registry.push('app', first);
const IMAGE = `${registry.host}/app`;

async function detached(...args: string[]) {
  const job = await cluster.output('run', '--detach', ...args);
  onTestFinished(() => client.command('job.cancel', { job, force: true }).catch(() => undefined));
  return job;
}

it('fetches an image once for all tasks of a node, and runs it as Docker would', async () => {
  const image = ['--image', await registry.push('once', first)];
  const { code, stdout } = await cluster.berth('run', ...image, '--array', '3');
  expect([code, stdout.match(/hello world from \/app\n/g)?.length]).toEqual([0, 3]);
  expect(
    await cluster.berth('run', ...image, '--env', 'WORD=bye', '--export-env', '--', 'you'),
  ).toMatchObject({
    stdout: 'bye you from /app\n',
  });
  const fetched = registry.requests().filter((path) => path.startsWith('/v2/once/blobs/'));
  expect(fetched).toHaveLength(first.blobs.length);
});

it('retries with the same bytes, though the tag has moved', async () => {
  await registry.push('moving', first);
  const line = 'cat /version; [ $BERTH_ATTEMPT = 2 ] || { until [ -e moved ]; do sleep 0.02; done; exit 1; }';
  const job = await detached(
    '--image',
    `${registry.host}/moving`,
    '--cwd',
    '.',
    '--retries',
    '1',
    '--shell',
    line,
  );
  await cluster.event('attempt.started', { job });
  await registry.push('moving', await buildImage(recipe('second')));
  fs.writeFileSync(cluster.at('moved'), '');
  await cluster.event('job.ended', { job });
  expect(await client.query('job.get', { job })).toMatchObject({ state: 'SUCCEEDED' });
  expect(await cluster.output('logs', job)).toMatch(/^(?!.*second).*first$/s);
  expect(await cluster.output('why', job)).toContain(first.digest);
});

it('carries input, both streams, the exit code, a mount and results', async () => {
  fs.mkdirSync(cluster.at('project'));
  fs.writeFileSync(cluster.at('project/code'), 'shipped\n');
  fs.writeFileSync(cluster.at('data'), 'mounted\n');
  const line = 'cat code /input - | tee model; echo oops >&2; exit 3';
  const args = ['run', '--image', IMAGE, '--workdir', '.', '--mount', '../data:/input:ro', '--shell', line];
  const cwd = cluster.at('project');
  const ran = await cluster.spawn(args, { cwd, input: 'typed\n' }).done;
  expect(ran).toMatchObject({
    code: 3,
    stdout: 'shipped\nmounted\ntyped\n',
    stderr: expect.stringContaining('oops\n'),
  });
  await cluster.spawn(['fetch', /berth fetch (\S+)/.exec(ran.stderr)?.[1] ?? ''], { cwd }).output();
  expect(fs.readFileSync(cluster.at('project/model'), 'utf8')).toBe(ran.stdout);
});

it('lets a gang share memory, a command run beside it, and a port be reached', async () => {
  const ring = '/dev/shm/berth-test-$BERTH_JOB_ID';
  const line = `[ $BERTH_RANK = 1 ] && echo ring >${ring} && exec sleep 600
    until [ -s ${ring} ]; do sleep 0.02; done; cp ${ring} /own; rm ${ring}
    exec nc -ll -p $BERTH_TASK_PORT -e cat /own`;
  const job = await detached('--image', IMAGE, '--gang', '2', '--port', '--shell', line);
  const beside =
    'until [ -s /own ] && netstat -ltn | grep -q :$BERTH_TASK_PORT; do sleep 0.02; done; echo $PWD $HOME; cat /own; exit 4';
  expect(await cluster.berth('exec', job, '--task', '0', '--', 'sh', '-c', beside)).toMatchObject({
    code: 4,
    stdout: '/app /root\nring\n',
  });
  const forward = cluster.spawn(['forward', job, '--task', '0']);
  const [, port] = await until(() => /^127\.0\.0\.1:(\d+)\n/.exec(forward.stdout));
  expect(String(await once(connect(Number(port), '127.0.0.1'), 'data'))).toBe('ring\n');
});

it('gives a terminal with Ctrl-C and job control, and another to a command beside it', async () => {
  function onTerminal(args: string) {
    const env = { PATH: process.env.PATH, BERTH_DIR: cluster.folder.path, SHELL: '/bin/sh' };
    const child = spawn('script', ['-qec', `${BERTH} ${args}`, '/dev/null'], { env, cwd: cluster.dir });
    onTestFinished(() => void child.kill('SIGKILL'));
    let screen = '';
    child.stdout.on('data', (text) => (screen += text));
    return {
      exited: once(child, 'exit'),
      async answer(keys: string, pattern: RegExp) {
        child.stdin.write(keys);
        const found = await until(() => pattern.exec(screen), `${pattern} on the terminal`);
        screen = screen.slice(found.index + found[0].length);
      },
    };
  }
  const task = onTerminal(`run --pty --name shell --image ${IMAGE} --entrypoint sh --env PS1=task:`);
  await task.answer('', /task:/);
  await task.answer('tty\n', /\/dev\/console\s+task:/);
  await task.answer(
    `sh -c 'trap "echo back$((1 + 1))" CONT; echo busy$((1 + 1)); while :; do usleep 20000; done'\n`,
    /busy2/,
  );
  await task.answer('\x1a', /Stopped.*task:/s);
  await task.answer('fg\n', /back2/);
  await task.answer('\x03', /task:/);

  const { jobs } = await client.query('job.list', { search: 'shell' });
  await onTerminal(`exec ${jobs[0]?.id} -- sh -c 'tty; cat /version'`).answer('', /\/dev\/pts\/0\s+first/);
  await task.answer('exit 7\n', /exit 7/);
  expect(await task.exited).toEqual([7, null]);
});

it('says what is wrong with an image, a digest or a program', async () => {
  const failing = (image: string, ...args: string[]) => cluster.berth('run', '--image', image, ...args);
  const outcomes = await Promise.all([
    failing(`${registry.host}/absent`),
    failing(`${IMAGE}@sha256:${'0'.repeat(64)}`),
    failing(IMAGE, '--entrypoint', 'python'),
  ]);
  expect(outcomes.map(({ code }) => code)).not.toContain(0);
  expect(outcomes.map(({ stderr }) => stderr)).toEqual([
    expect.stringContaining(`${registry.host}/absent`),
    expect.stringContaining('0'.repeat(12)),
    expect.stringContaining('cannot run "python" in the image: no such file'),
  ]);
});

it('keeps a job from a worker without the tools, and says what to install', async () => {
  await cluster.addWorker('bare', { labels: { tools: 'none' }, env: { PATH: cluster.dir } });
  const job = await detached('--image', IMAGE, '--selector', 'tools=none');
  await until(async () => /install .*bubblewrap/.test(await cluster.output('why', job)));
  expect(await cluster.events('attempt.placed', { job })).toEqual([]);
  await cluster.verify();
});
