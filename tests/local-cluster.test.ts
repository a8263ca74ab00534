import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { SERVICE_NAMES } from '#local-cluster';
import { identify, isAlive, kill, listProcesses, type ProcessId } from '#servers';
import { until, type Sandbox } from '#testing';
import { ownSandbox } from './use-cluster.js';

interface Status {
  httpUrl: string;
  natsUrl: string;
  supervisorPid: number;
  processes: { name: string; pid: number }[];
}

const CONTROL_PLANE = ['postgres', 'nats', ...SERVICE_NAMES];
const statusOf = (box: Sandbox) => box.json<Status>('status');
const namesIn = ({ processes }: Status) => processes.map(({ name }) => name).sort();
const killPid = (pid?: number) => kill(identify(pid!)!);

/** Starts a task that leaves its session, and returns its process. */
async function startStubbornTask(box: Sandbox): Promise<ProcessId> {
  const script = `setsid env -i sh -c 'echo $$ >task.pid; exec sleep 600' & wait`;
  await box.output('run', '--detach', '--', 'sh', '-c', script);
  const file = box.at('task.pid');
  return identify(await until(() => existsSync(file) && Number(readFileSync(file, 'utf8'))))!;
}

describe('berth up', { timeout: 300_000 }, () => {
  it('starts one private cluster when run twice at once, and resizes it in place', async () => {
    const box = ownSandbox();
    const up = () =>
      box
        .spawn(['up', '--detach', '--workers', '2', '--cpu', '2', '--gpus', '2'], {
          env: { BERTH_LOG_LEVEL: 'warn' },
        })
        .output();

    await Promise.all([up(), up()]);

    const status = await statusOf(box);
    expect(namesIn(status)).toEqual([...CONTROL_PLANE, 'local-1', 'local-2'].sort());
    expect(box.processes().filter(({ commandLine }) => commandLine.includes('programs/gcs.js'))).toHaveLength(
      1,
    );
    expect(status.httpUrl).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    expect(readFileSync(`/proc/${box.pid('scheduler')}/environ`, 'utf8')).toContain('BERTH_LOG_LEVEL=warn');

    const { token, serviceToken, natsPassword, postgresPassword } = box.folder.read('cluster')!;
    const secrets = [
      token,
      serviceToken,
      natsPassword,
      postgresPassword,
      readFileSync(box.folder.at('tokens/local-1'), 'utf8'),
    ];
    const visible = JSON.stringify([listProcesses(), status, box.logs(1000)]);
    expect(secrets.filter((secret) => visible.includes(secret))).toEqual([]);
    expect(readdirSync(box.folder.path).filter((name) => statSync(box.folder.at(name)).mode & 0o077)).toEqual(
      [],
    );
    expect(await box.json('status', '--credentials')).toMatchObject({ token, natsPassword });

    const refused = await box.spawn(['up', '--detach'], { env: { BERTH_SNAPSHOT_EVERY: 'never' } }).done;
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('BERTH_SNAPSHOT_EVERY') });
    await box.output('up', '--detach');

    const gcs = box.pid('gcs');
    await box.output('up', '--detach', '--workers', '1', '--cpu', '3');

    expect(box.pid('gcs')).toBe(gcs);
    expect(await box.json('nodes')).toMatchObject([
      {
        name: 'local-1',
        state: 'ALIVE',
        capacity: { cpuMillis: 3000 },
        gpus: [{ model: 'stand-in' }, { model: 'stand-in' }],
      },
      { name: 'local-2', state: 'DEAD' },
    ]);
  });

  it('restarts what dies, the supervisor too, and leaves the rest running', async () => {
    const box = ownSandbox();
    await box.output('up', '--detach', '--cpu', '2');
    const task = await startStubbornTask(box);
    const first = await statusOf(box);

    const scheduler = box.pid('scheduler');
    await killPid(scheduler);
    await until(() => box.pid('scheduler'));
    const [gateway, worker] = [box.pid('worker-gateway'), box.pid('local-1')];
    await killPid(first.supervisorPid);
    await Promise.all([killPid(box.pid('postgres')), killPid(box.pid('gcs'))]);
    await box.output('up', '--detach');

    const second = await statusOf(box);
    expect(namesIn(second)).toEqual(namesIn(first));
    expect(second.httpUrl).toBe(first.httpUrl);
    expect([box.pid('worker-gateway'), box.pid('local-1')]).toEqual([gateway, worker]);
    expect(isAlive(task)).toBe(true);
    expect(await box.output('run', '--', 'echo', 'mended')).toBe('mended');

    await killPid(second.supervisorPid);
    await killPid(worker);
    await box.output('down');

    expect(isAlive(task)).toBe(false);
    expect(box.processes()).toEqual([]);
  });

  it('replaces the processes of an earlier release, and leaves their tasks running', async () => {
    const box = ownSandbox();
    await box.output('up', '--detach', '--cpu', '2');
    const task = await startStubbornTask(box);
    const { running } = box.folder.read('processes')!;
    const supervisor = identify((await statusOf(box)).supervisorPid)!;
    box.folder.write('processes', { running: running.map((one) => ({ ...one, release: undefined })) });

    expect(await box.berth('up', '--detach')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('upgrading the cluster'),
    });

    expect(
      running
        .filter(isAlive)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(['nats', 'postgres']);
    expect([isAlive(supervisor), isAlive(task)]).toEqual([false, true]);
    expect(await box.output('run', '--', 'echo', 'upgraded')).toBe('upgraded');
    await box.output('down');
  });

  it('stops everything on Ctrl-C, and resumes with its data on the ports that are still free', async () => {
    const box = ownSandbox();
    const foreground = box.spawn(['up']);
    await until(() => foreground.stdout.includes('Berth is up'));
    const task = await startStubbornTask(box);
    const before = await statusOf(box);

    foreground.child.kill('SIGINT');

    expect((await foreground.done).code).toBe(0);
    expect(isAlive(task)).toBe(false);
    expect(box.processes()).toEqual([]);
    expect((await box.berth('jobs')).stderr).toContain('no cluster is up');

    const squatter = createServer().listen(Number(new URL(before.natsUrl).port), '127.0.0.1');
    onTestFinished(() => void squatter.close());
    await once(squatter, 'listening');
    await box.output('up', '--detach', '--workers', '0');

    const after = await statusOf(box);
    expect(namesIn(after)).toEqual([...CONTROL_PLANE].sort());
    expect(after.httpUrl).toBe(before.httpUrl);
    expect(after.natsUrl).not.toBe(before.natsUrl);
    expect(await box.json('jobs')).toHaveLength(1);
  });

  it('names a bad flag or setting, and leaves nothing running', async () => {
    const box = ownSandbox();

    expect(await box.berth('up', '--workers', 'many')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--workers'),
    });
    const { code, stderr } = await box.spawn(['up', '--detach'], { env: { BERTH_LOG_LEVEL: 'loud' } }).done;

    expect(code).toBe(1);
    expect(stderr).toContain('BERTH_LOG_LEVEL');
    expect(box.processes()).toEqual([]);
  });
});
