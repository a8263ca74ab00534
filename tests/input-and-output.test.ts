import { execFileSync, spawn } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { BERTH, RunningCommand, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({
  replicas: { autoscaler: 0 },
  worker: { cpu: 8 },
  env: { BERTH_OUTPUT_LIMIT: '1Mi' },
});
const { client } = cluster;

const seq = (last) => execFileSync('seq', [String(last)], { encoding: 'utf8', maxBuffer: Infinity });
const gate = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
const open = (name) => writeFileSync(cluster.at(name), '');

/** A line of bash in which `berth` is the program under test. Its code is the last failure of the pipeline. */
function shell(line) {
  const env = { BERTH_DIR: cluster.folder.path };
  const script = `set -o pipefail; berth() { "$0" "$@"; }; ${line}`;
  return new RunningCommand(['bash', '-c', script, BERTH], { env, cwd: cluster.dir });
}

async function named(name) {
  return (await client.query('job.list', { search: name })).jobs[0];
}

describe('output past the limit', () => {
  it('reaches an attached run whole, on both streams and behind a slow reader', async () => {
    const task = 'seq 400000 >&2; echo RESULT=42; seq 500000; touch written';
    const run = shell(`berth run --shell '${task}' | { ${gate('written')}; cat; }`);
    const { code, stdout, stderr } = await run.done;
    expect([code, stdout === `RESULT=42\n${seq(500000)}`, stderr === seq(400000)]).toEqual([0, true, true]);
  });

  it('keeps its start and its end, is followed to the present, and is said to be cut', async () => {
    const line = `seq 500000; echo now; ${gate('later')}; echo later`;
    const job = await client.submit({ shell: line, cwd: cluster.dir });
    await until(async () => {
      for await (const { data } of client.logs(job, { tail: 1 })) return Buffer.from(data).includes('now');
    });
    const all = cluster.spawn(['logs', '--follow', job]);
    const last = cluster.spawn(['logs', '--follow', '--tail', '2', '--timestamps', job]);
    await until(() => all.stdout.endsWith('now\n') && last.stdout.endsWith('now\n'));
    open('later');

    expect(await last.output()).toMatch(/^\d{4}-\S+Z 500000\n\S+Z now\n\S+Z later\n$/);
    const { stdout, stderr } = await all.done;
    const [bytes, from] = /^berth: missing here: (\d+) bytes .* from byte (\d+) of the standard output.*\n$/
      .exec(stderr)!
      .slice(1)
      .map(Number);
    const whole = `${seq(500000)}now\nlater\n`;
    expect(stdout === whole.slice(0, from).replace(/\n?$/, '\n') + whole.slice(from + bytes)).toBe(true);
  });
});

it.runIf(existsSync('/dev/full'))('fails and cancels a run whose output cannot be written', async () => {
  const { code, stderr } = await shell(`berth run --name full --shell 'echo a; sleep 600' > /dev/full`).done;
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/cannot write to standard output: no space left/),
  ]);
  expect((await client.wait((await named('full')).id)).state).toBe('CANCELLED');
});

it.runIf(existsSync('/dev/full'))(
  'fails a run whose node could not keep its output, with the cause',
  async () => {
    expect(await cluster.berth('run', '--output', '/dev/full', 'echo', 'a')).toEqual({
      code: 1,
      stdout: 'a\n',
      stderr: expect.stringMatching(/incomplete, by 2 bytes: local-1 could not keep .*\/dev\/full/),
    });
  },
);

it('has what Python printed before it was killed', async () => {
  const script = 'import os; print("step 1"); os.kill(os.getpid(), 15)';
  expect(await cluster.berth('run', 'python3', '-c', script)).toMatchObject({
    code: 143,
    stdout: 'step 1\n',
  });
});

it('delivers the data of a task that is killed for memory once, and announces its rerun', async () => {
  const script =
    '$| = 1; print "a\\nb"; $ENV{BERTH_ATTEMPT} > 1 or vec($x, 64e6, 8) = 1, sleep 600; print "c\\n"';
  expect(await cluster.berth('run', '--memory', '32Mi', 'perl', '-e', script)).toEqual({
    code: 0,
    stdout: 'a\nbc\n',
    stderr: expect.stringMatching(/^berth: \S+ attempt 1 was killed for memory .* it runs again with \S+\n$/),
  });
});

describe('standard input', () => {
  it('streams through a task, and is read again by a rerun that delivers nothing twice', async () => {
    const task = '[ $BERTH_ATTEMPT = 2 ] && exec cat; head -c 2000003; exit 9';
    const run = shell(`seq 500000 | berth run --retries 1 --shell '${task}'`);
    const { code, stdout, stderr } = await run.done;
    expect([code, stdout === seq(500000)]).toEqual([0, true]);
    expect(stderr).toMatch(/^berth: \S+: attempt 1 exited with code 9 on local-1; it runs again\n$/);
  });

  it('is left when the job ends, whether it is endless or silent', async () => {
    const endless = shell('berth run -- head -1 < <(yes)');
    const silent = shell('mkfifo idle; berth run -- printf "Name? " <> idle');
    expect([await endless.output(), await silent.output()]).toEqual(['y\n', 'Name? ']);
  });

  it.runIf(process.platform === 'linux')('is read from a terminal only in the foreground', async () => {
    // With job control, as in an interactive shell. A read in the background would take the first line, or be stopped.
    const task = `touch started; ${gate('typed')}; echo seen; tr a-z A-Z`;
    const line = `set -m; ${BERTH} run --shell '${task}' > shown & until [ -s shown ]; do sleep 0.05; done
      read first; echo "shell read $first"; fg; echo "exit $?"`;
    const env = { PATH: process.env.PATH, BERTH_DIR: cluster.folder.path, SHELL: '/bin/bash' };
    const terminal = spawn('script', ['-qc', line, '/dev/null'], { env, cwd: cluster.dir });
    onTestFinished(() => terminal.kill('SIGKILL'));
    const screen = text(terminal.stdout);
    await until(() => existsSync(cluster.at('started')));
    terminal.stdin.write('one\ntwo\n\x04', () => open('typed'));
    expect(await screen).toMatch(/shell read one[^]*exit 0/);
    expect(readFileSync(cluster.at('shown'), 'utf8')).toBe('seen\nTWO\n');
  });

  it('is not read with --no-stdin', async () => {
    expect(await shell('seq 2 | { berth run -n -- wc -l; cat; }').output()).toMatch(/^ *0\n1\n2\n$/);
  });

  it('cancels the job when it cannot be read', async () => {
    const { code, stdout, stderr } = await shell('berth run -- wc -l < .').done;
    expect([code, stdout, stderr]).toEqual([1, '', expect.stringMatching(/input was not delivered.*EISDIR/)]);
  });

  it.each([
    ['seq 5 | berth run --name refused --gang 2 cat', 'a gang cannot read it.*--no-stdin'],
    ['berth run --name refused --detach cat < "$0"', 'a detached job cannot read it.*--no-stdin'],
    ['berth run --name refused --pty cat', '--pty: standard input is not a terminal'],
  ])('is refused before any job exists: %s', async (line, reason) => {
    expect(await shell(line).done).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(reason) });
    expect(await named('refused')).toBeUndefined();
  });

  it('is no obstacle to an array while it is an idle pipe', async () => {
    expect(await shell('mkfifo quiet; berth run --array 2 echo a <> quiet').output()).toBe('a\na\n');
  });

  it.runIf(process.platform === 'linux')('fails an array when data comes after its end', async () => {
    const run = shell(`{ ${gate('late')}; echo x; } | berth run --array 2 true`);
    await until(() => run.stderr.includes('waiting for the pipeline'));
    open('late');
    expect(await run.done).toMatchObject({ code: 2, stderr: expect.stringContaining('input had data') });
  });
});

it('shows a rerun that resumes at once, says so, and keeps each attempt for logs', async () => {
  const task = `echo start; [ $BERTH_ATTEMPT = 1 ] && { printf 'step 1\\nstep'; exit 1; }; printf 'step 2? '; ${gate('resumed')}`;
  const run = cluster.spawn(['run', '--name', 'resumes', '--retries', '1', '--shell', task]);
  await until(() => run.stdout === 'start\nstep 1\nstep\nstep 2? ');
  open('resumed');
  expect(await run.done).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(
      /runs again\n.*attempt 2 differs from attempt 1, so standard output mixes.*\n$/,
    ),
  });
  const { id } = await named('resumes');
  const [all, second, third] = await Promise.all(
    [[], ['--attempt', '2'], ['--attempt', '3']].map((flags) => cluster.berth('logs', id, ...flags)),
  );
  expect(all).toMatchObject({ stdout: 'start\nstep 1\nstepstart\nstep 2? ', stderr: 'berth: attempt 2\n' });
  expect(second).toEqual({ code: 0, stdout: 'start\nstep 2? ', stderr: '' });
  expect(third).toMatchObject({ code: 2, stderr: expect.stringContaining('has had 2 attempts') });
});

describe('several tasks', () => {
  it('give whole JSON lines of 3 MB, once each, though they die in the middle of them', async () => {
    const task = `printf '["'; head -c 3000000 /dev/zero | tr '\\0' $BERTH_TASK_INDEX; [ $BERTH_ATTEMPT = 2 ] && echo '"]'`;
    const output = await cluster.output('run', '--array', '2', '--retries', '1', '--shell', task);
    const values = output.split('\n').flatMap((line) => JSON.parse(line));
    expect(values.sort().map((value, index) => value === String(index).repeat(3e6))).toEqual([true, true]);
  });

  it('show their progress bars before the newline, and a silent rerun of their gang', async () => {
    const task = `[ $BERTH_ATTEMPT$BERTH_TASK_INDEX = 11 ] && exit 4; [ $BERTH_ATTEMPT = 1 ] && sleep 600; printf '\\r50%%'; ${gate('drawn')}`;
    const run = cluster.spawn(['run', '--gang', '2', '--retries', '1', '--prefix', '--shell', task]);
    await until(() => run.stdout.includes('[0] 50%') && run.stdout.includes('[1] 50%'));
    open('drawn');
    expect(await run.done).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(
        /^berth: \S+ attempt 1 of task 1 exited with code 4 .*gang runs again\n$/,
      ),
    });
  });

  it('each deliver what they write through tee', async () => {
    const script = 'exec > >(tee -a log) 2>&1; echo last $BERTH_TASK_INDEX';
    const output = await cluster.output('run', '--array', '16', '--cpu', '0.5', 'bash', '-c', script);
    expect(new Set(output.split('\n'))).toEqual(new Set(Array.from({ length: 16 }, (_, at) => `last ${at}`)));
    expect(readFileSync(cluster.at('log'), 'utf8')).toHaveLength(output.length + 1);
  });
});

it("runs a program's job in its folder, takes its input and yields bytes", async () => {
  const job = await client.submit({ shell: 'pwd -P; cat', stdin: true });
  expect(await client.writeInput(job, [Buffer.of(0xff), Buffer.of(0)])).toBe(true);
  const pieces = [];
  for await (const { data } of client.logs(job, { follow: true })) pieces.push(data);
  expect(Buffer.concat(pieces)).toEqual(Buffer.from(`${process.cwd()}\n\xff\0`, 'latin1'));
});
