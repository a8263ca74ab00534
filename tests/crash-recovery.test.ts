import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'nats';
import { describe, expect, it } from 'vitest';
import { STREAMS } from '#contracts';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const TASKS = 500;
const cluster = await sharedCluster({ workers: 2 });

/**
 * Runs an array whose tasks each append their index to a file, and injects the faults in turn. The array is
 * cut into stretches, each held back until its gate opens, so no fault comes too late however fast it runs.
 */
async function runArrayThrough(name: string, faults: (() => Promise<unknown>)[]) {
  const runs = cluster.at(`${name}.runs`);
  const stretch = Math.ceil(TASKS / (faults.length + 1));
  const open = (gate: number) => writeFileSync(cluster.at(`${name}.gate${gate}`), '');
  const started = () =>
    existsSync(runs) ? readFileSync(runs, 'utf8').trimEnd().split('\n').map(Number) : [];
  const job = await cluster.client.submit({
    array: TASKS,
    cwd: cluster.dir,
    shell: `echo $BERTH_TASK_INDEX >>${name}.runs
      until [ -e ${name}.gate$((BERTH_TASK_INDEX / ${stretch})) ]; do sleep 0.1; done`,
  });

  for (const [gate, inject] of faults.entries()) {
    open(gate);
    await until(() => started().length > (gate + 0.3) * stretch);
    await inject();
  }
  open(faults.length);

  expect(await cluster.client.wait(job)).toMatchObject({ state: 'SUCCEEDED', tasks: { succeeded: TASKS } });
  expect(started().sort((a, b) => a - b)).toEqual(Array.from({ length: TASKS }, (_, index) => index));
  await cluster.verify();
}

describe('a 500-task array', () => {
  it('runs every task exactly once through kill -9 of each part of the control plane', async () => {
    const names = ['gcs', 'scheduler', 'worker-gateway', 'nats', 'postgres'];
    const before = names.map((name) => cluster.pid(name));

    await runArrayThrough(
      'killed',
      names.map((name) => () => cluster.kill(name)),
    );

    await cluster.ready();
    expect(names.filter((name, index) => cluster.pid(name) === before[index])).toEqual([]);
  }, 240_000);

  it('runs every task exactly once when the stream is deleted, and the stream comes back', async () => {
    const nats = await connect(cluster.natsOptions);
    const { streams } = await nats.jetstreamManager();

    await runArrayThrough('deleted', [() => streams.delete(STREAMS.events)]);

    const { head } = await cluster.client.query('events.list', { limit: 1 });
    await until(async () => {
      const last = await streams
        .getMessage(STREAMS.events, { last_by_subj: 'berth.v1.events.>' })
        .catch(() => undefined);
      return Number(last?.json<{ sequence: string }>().sequence) >= head.position;
    });
    await nats.close();
  }, 240_000);
});

describe('a command that is sent twice with one key', () => {
  it('acts once, at the same moment and across a crash of gcs', async () => {
    const send = () => cluster.client.submit({ name: 'once', command: ['true'] }, { key: 'one-key' });

    const [first, second] = await Promise.all([send(), send()]);
    await cluster.kill('gcs');
    const third = await send();

    expect([second, third]).toEqual([first, first]);
    const submitted = await cluster.events('job.submitted');
    expect(submitted.filter(({ data }) => data.spec.name === 'once')).toHaveLength(1);
  });
});
