import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster();

describe('berth run', () => {
  it("prints the job's output and exits with its code", async () => {
    const { code, stdout } = await cluster.berth('run', '--', 'sh', '-c', 'echo hi; exit 3');

    expect({ code, stdout }).toEqual({ code: 3, stdout: 'hi\n' });
  });

  it('fails a job whose program is missing, with the reason', async () => {
    const { code, stderr } = await cluster.berth('run', '--', 'no-such-program');

    expect(code).not.toBe(0);
    expect(stderr).toMatch(/no-such-program/);
    expect((await cluster.events('attempt.ended')).at(-1)?.data.reason).toBe('START_FAILED');
  });

  it('fails a job whose folder is missing, with the reason', async () => {
    const job = await cluster.client.submit({ command: ['true'], cwd: cluster.at('no-such-folder') });

    expect(await cluster.client.wait(job)).toMatchObject({
      state: 'FAILED',
      failure: { reason: 'START_FAILED', message: expect.stringContaining('no-such-folder') },
    });
  });

  it('runs where it was submitted, with no shell in between', async () => {
    const cwd = cluster.at('a folder');
    mkdirSync(cwd);

    const output = await cluster
      .spawn(['run', '--', 'sh', '-c', 'pwd; echo "$0"', '$HOME; *'], { cwd })
      .output();

    expect(output).toBe(`${cwd}\n$HOME; *\n`);
  });

  it("tells a task who it is, and none of the cluster's credentials", async () => {
    const { token, serviceToken, natsPassword, postgresPassword } = cluster.record;

    const environment = await cluster.output('run', '--env', 'COLOUR=green', '--', 'env');

    expect(environment.split('\n')).toEqual(
      expect.arrayContaining(['COLOUR=green', 'BERTH_NODE=local-1', 'BERTH_TASK_INDEX=0']),
    );
    for (const secret of [token, serviceToken, natsPassword, postgresPassword])
      expect(environment).not.toContain(secret);
  });

  it('cancels the job on Ctrl-C', async () => {
    const run = cluster.spawn(['run', '--', 'sh', '-c', 'echo $BERTH_JOB_ID; exec sleep 600']);
    const job = await until(() => run.stdout.trim());

    run.child.kill('SIGINT');

    expect((await run.done).code).not.toBe(0);
    expect((await cluster.client.wait(job)).state).toBe('CANCELLED');
  });

  it('lets a job that fits pass one that does not', async () => {
    const large = await cluster.output('run', '--detach', '--cpu', '64', '--priority', '9', '--', 'true');

    expect(await cluster.output('run', '--', 'echo', 'small')).toBe('small');
    expect((await cluster.client.query('job.get', { job: large })).state).toBe('PENDING');
  });

  it('keeps the output after the worker is gone', async () => {
    await cluster.addWorker('visitor', { labels: { stay: 'short' } });
    const job = await cluster.client.submit({ command: ['echo', 'kept'], selector: ['stay=short'] });
    await cluster.output('wait', job);

    await cluster.removeWorker('visitor');

    expect(await cluster.output('logs', job)).toBe('kept');
    await cluster.verify();
  });
});

it('ships a folder with its links', async () => {
  mkdirSync(cluster.at('project'));
  writeFileSync(cluster.at('project/data'), 'shipped');
  symlinkSync('/bin/cat', cluster.at('project/show'));
  expect(await cluster.output('run', '--workdir', cluster.at('project'), '--', './show', 'data')).toBe(
    'shipped',
  );
});

it('leaves out a local worker whose node is retired, and is ready without it', async () => {
  await cluster.addWorker('spare');
  await cluster.client.command('node.drain', { node: 'spare' });
  await cluster.client.command('node.retire', { node: 'spare' });
  await until(() => cluster.pid('spare') === undefined);

  await cluster.ready();

  expect(cluster.pid('spare')).toBeUndefined();
});
