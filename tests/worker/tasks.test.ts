import { randomInt } from 'node:crypto';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { MockGateway, processesWith, until } from './mock-gateway.js';

const MIB = 2 ** 20;
const RUN = randomInt(1e9, 1e10);
const gateway = new MockGateway();
const sh = (line: string) => ['sh', '-c', line];
/** A duration that no other test's `sleep` has. */
const nap = (tag: number) => `600.${RUN}${tag}`;
const hold = (mebibytes: number, seconds: number) =>
  `perl -e 'vec($x, ${mebibytes * MIB}, 8) = 1; select undef, undef, undef, ${seconds}'`;
const variables = (stdout: string) =>
  Object.fromEntries(
    stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/=(.*)/, 2)),
  );

beforeAll(() =>
  gateway.start(['--pass-env', 'SITE'], {
    BERTH_TOKEN: 'leak',
    AWS_SECRET_ACCESS_KEY: 'leak',
    SITE: 'lab',
    LANG: 'C',
  }),
);
afterAll(() => gateway.close());

describe('a task', () => {
  it('gives back its output, exit code and measurements', async () => {
    const outcome = await gateway.run(sh('echo hi; echo oops >/dev/stderr; exit 3'));
    expect(outcome).toMatchObject({ reason: 'EXITED', exitCode: 3, stdout: 'hi\n', stderr: 'oops\n' });
    expect(outcome.endedAtMs).toBeGreaterThanOrEqual(outcome.startedAtMs!);
  });

  it('gets its arguments as they are, with no shell', async () => {
    const { stdout } = await gateway.run(['printf', '%s|', '$HOME; *', '', 'é\n😀']);
    expect(stdout).toBe('$HOME; *||é\n😀|');
    expect(await gateway.run(['echo hi'])).toMatchObject({ reason: 'START_FAILED' });
  });

  it('has an empty standard input and no other descriptor of the worker', async () => {
    expect((await gateway.run(sh('cat; ls /proc/$$/fd'))).stdout).toBe('0\n1\n2\n');
  });

  it('starts with no signal ignored or blocked', async () => {
    const { stdout } = await gateway.run(['grep', '-E', '^Sig(Ign|Blk)', '/proc/self/status']);
    expect(stdout).toMatch(/^SigBlk:\s0+\nSigIgn:\s0+\n$/);
  });

  it('reports the signal that ended it', async () => {
    expect(await gateway.run(sh('kill -SEGV $$'))).toMatchObject({ reason: 'EXITED', signal: 'SIGSEGV' });
  });

  it('has its CPU time reported, however short it is', async () => {
    const { cpuMs } = await gateway.run(sh(hold(80, 0)));
    expect(cpuMs).toBeGreaterThan(0);
  });

  it.each([
    [['no-such-program'], {}, /cannot run "no-such-program": no such file/],
    [['/etc/passwd'], {}, /cannot run "\/etc\/passwd": permission denied/],
    [['true'], { cwd: '/no/such/folder' }, /cannot enter the folder "\/no\/such\/folder": no such file/],
    [['true'], { secrets: ['ABSENT'] }, /secret ABSENT of project default is not on this node/],
  ])('%j with %j fails to start, with the reason', async (command, task, message) => {
    expect(await gateway.run(command, task)).toMatchObject({
      reason: 'START_FAILED',
      message: expect.stringMatching(message),
    });
  });
});

describe('the environment', () => {
  it("holds the job's and Berth's variables, and nothing secret of the worker's", async () => {
    const env = { COLOUR: 'a=b', BERTH_NODE: 'forged', CUDA_VISIBLE_DEVICES: '0' };
    const { stdout } = await gateway.run(['env'], { env, task: 4, number: 2, cwd: '/usr' });
    expect(stdout).not.toMatch(/leak|worker-token/);
    expect(variables(stdout)).toMatchObject({
      ...{ COLOUR: 'a=b', SITE: 'lab', LANG: 'C', PATH: process.env.PATH, PWD: '/usr' },
      ...{ BERTH_JOB_ID: 'j1', BERTH_TASK_INDEX: '4', BERTH_ATTEMPT: '2', BERTH_NODE: 'w' },
      ...{ CUDA_VISIBLE_DEVICES: '', CUDA_DEVICE_ORDER: 'PCI_BUS_ID' },
    });
  });

  it('keeps nothing of the task before', async () => {
    await gateway.run(['true'], { env: { EARLIER: 'x', EMPTIED: 'x' } });
    const { EARLIER, EMPTIED } = variables((await gateway.run(['env'], { env: { EMPTIED: '' } })).stdout);
    expect([EARLIER, EMPTIED]).toEqual([undefined, '']);
  });

  it("resolves a secret from the job's own project only", async () => {
    const folder = join(gateway.dir, 'worker/secrets/vision');
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'KEY'), '\ufeffs3cret \r\n');
    const task = { secrets: ['KEY'], env: { KEY: 'plain' } };
    expect((await gateway.run(['printenv', 'KEY'], { ...task, project: 'vision' })).stdout).toBe('s3cret \n');
    expect((await gateway.run(['printenv', 'KEY'], { ...task, project: 'speech' })).reason).toBe(
      'START_FAILED',
    );
    expect(JSON.stringify(gateway.messages)).not.toContain('s3cret');
  });

  it('tells the members of a gang where their leader listens', async () => {
    const attempt = gateway.put(['env'], { phase: 'admit', gang: true, tasks: 2 });
    const { port } = await until(() => gateway.reports.get(attempt) as { port: number } | undefined);
    gateway.update(attempt, { phase: 'run', leader: { address: '127.0.0.1', port } });
    expect(variables((await gateway.outcome(attempt)).stdout)).toMatchObject({
      PET_NNODES: '2',
      PET_MASTER_PORT: `${port}`,
    });
  });
});

describe('the whole tree ends', () => {
  const tree = (tag: number) => `(setsid env -i sleep ${nap(tag)} &); sleep ${nap(tag)} & echo up`;

  it('when the task exits', async () => {
    expect(await gateway.run(sh(tree(1)))).toMatchObject({ reason: 'EXITED', exitCode: 0, stdout: 'up\n' });
    expect(processesWith(nap(1))).toEqual([]);
  });

  it('on a timeout', async () => {
    expect(await gateway.run(sh(`${tree(2)}; wait`), { timeoutMs: 300 })).toMatchObject({
      reason: 'TIMEOUT',
    });
    expect(processesWith(nap(2))).toEqual([]);
  });

  it('on a stop, though it ignores SIGTERM', async () => {
    const attempt = gateway.put(sh(`trap '' TERM; ${tree(5)}; wait`));
    await until(() => gateway.output(attempt));
    gateway.update(attempt, { phase: 'stop' });
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'STOPPED', signal: 'SIGKILL' });
    expect(processesWith(nap(5))).toEqual([]);
  });

  it('on a stop, though its keeper was stopped', async () => {
    const attempt = gateway.put(sh(`echo $PPID; ${tree(6)}; wait`));
    await until(() => gateway.output(attempt).includes('up'));
    process.kill(parseInt(gateway.output(attempt)), 'SIGSTOP');
    gateway.update(attempt, { phase: 'stop' });
    expect(await gateway.outcome(attempt)).toMatchObject({ reason: 'STOPPED' });
    expect(processesWith(nap(6))).toEqual([]);
  });

  it('on a stop, after a child has used its grace period', async () => {
    const child = `perl -e '$| = 1; $SIG{TERM} = sub { select undef, undef, undef, 0.3; print "saved\n"; exit }; print "up\n"; sleep 1 while 1'`;
    const attempt = gateway.put(sh(`setsid ${child} & wait`));
    await until(() => gateway.output(attempt));
    gateway.update(attempt, { phase: 'stop', graceMs: 50_000 });
    expect(await gateway.outcome(attempt)).toMatchObject({
      reason: 'STOPPED',
      signal: 'SIGTERM',
      stdout: 'up\nsaved\n',
    });
  });

  it('when the attempt is no longer desired', async () => {
    const attempt = gateway.put(sh(`${tree(3)}; wait`));
    await until(() => gateway.output(attempt));
    gateway.remove(attempt);
    await expect.poll(() => processesWith(nap(3)), { timeout: 60_000 }).toEqual([]);
  });

  it('when the task kills its keeper', async () => {
    expect(await gateway.run(sh(`setsid sleep ${nap(4)} & kill -9 $PPID; wait`))).toMatchObject({
      reason: 'LOST',
    });
    expect(processesWith(nap(4))).toEqual([]);
  });
});

describe('sampled memory', () => {
  it('kills a tree that stays over its reservation, and says its peak', async () => {
    const outcome = await gateway.run(sh(`(setsid ${hold(40, 600)} &); ${hold(40, 600)}`), {
      memoryBytes: 64 * MIB,
    });
    expect(outcome).toMatchObject({ reason: 'OOM' });
    expect(outcome.peakMemoryBytes).toBeGreaterThan(64 * MIB);
  });

  it('counts pages that forked processes share once', async () => {
    const forks = `vec($x, ${40 * MIB}, 8) = 1; fork; fork; sleep 1; 1 while wait > 0`;
    expect(await gateway.run(['perl', '-e', forks], { memoryBytes: 100 * MIB })).toMatchObject({
      reason: 'EXITED',
      exitCode: 0,
    });
  });
});

describe('output', () => {
  it('keeps each stream in order when they alternate', async () => {
    const { stdout, stderr } = await gateway.run(sh('for i in $(seq 3000); do echo $i; echo $i >&2; done'));
    const lines = Array.from({ length: 3000 }, (_, index) => `${index + 1}\n`).join('');
    expect([stdout, stderr]).toEqual([lines, lines]);
  });

  it('is kept through an outage, and leaves no file behind', async () => {
    const [go, done] = ['go', 'done'].map((name) => join(gateway.dir, name));
    const attempt = gateway.put(
      sh(`echo up; until [ -e ${go} ]; do sleep 0.02; done; seq 300000; touch ${done}`),
    );
    await until(() => gateway.output(attempt));
    gateway.down = true;
    onTestFinished(() => {
      gateway.down = false;
    });
    gateway.cut();
    writeFileSync(go!, '');
    await until(() => readdirSync(gateway.dir).includes('done'));
    gateway.down = false;
    expect((await gateway.outcome(attempt)).stdout.split('\n')).toHaveLength(300_002);
    const spool = join(gateway.dir, 'worker/state/spool');
    await until(() => !readdirSync(spool).some((file) => file.startsWith(`${attempt}.`)));
  });
});
