import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { until } from '#testing';
import { ScriptedWorker } from '../scripted-worker.js';
import { ownCluster } from '../use-cluster.js';
import { gate, on, Stage } from './stage.js';

const CLOSED_MS = 1000;
const SILENCE_MS = 6000;
const OPTIONS = {
  workers: 0,
  replicas: { autoscaler: 0 },
  env: { BERTH_CLOSED_TIMEOUT: `${CLOSED_MS}ms`, BERTH_SILENCE_TIMEOUT: `${SILENCE_MS}ms` },
};
const stage = await Stage.shared(OPTIONS);
const { cluster } = stage;
const deathOf = (node: string) => cluster.event('node.died', { node });

function repeat(step: () => void) {
  const timer = setInterval(step, 100);
  onTestFinished(() => clearInterval(timer));
}

it('probes a quiet node and never a talkative one, and takes no garbled message for a sign of life', async () => {
  // The gateway counts the probes of all its nodes together.
  const cluster = await ownCluster({ ...OPTIONS, replicas: { autoscaler: 0, scheduler: 0 } });
  const [talkative, quiet, garbled] = await Promise.all(
    ['talkative', 'quiet', 'garbled'].map((node) => ScriptedWorker.join(cluster, node)),
  );
  garbled.answersProbes = false;
  repeat(() => talkative.sendView());
  repeat(() => garbled.socket.send('{"type":"view"}'));

  // A stall of this process makes any node quiet, so one undisturbed stretch is looked for.
  await until(async () => {
    const before = [talkative.probes, quiet.probes];
    await until(() => quiet.probes >= before[1] + 2);
    return talkative.probes === before[0];
  });
  expect((await cluster.event('node.died', { node: 'garbled' })).data.reason).toBe('silent');
  const counted = () => cluster.metric('worker-gateway', 'berth_gateway_probes_total');
  await until(async () => (await counted()) === talkative.probes + quiet.probes + garbled.probes);
  expect(await cluster.events('node.died')).toHaveLength(1);
});

it('gives a node up at once when it says goodbye, and a while after its connection closes', async () => {
  const [polite, cut] = await Promise.all(
    ['polite', 'cut'].map((node) => ScriptedWorker.join(cluster, node)),
  );
  const closedAtMs = Date.now();
  polite.send({ type: 'goodbye' });
  cut.socket.terminate();

  expect((await deathOf('polite')).data.reason).toBe('goodbye');
  const { time, data } = await deathOf('cut');
  expect(data.reason).toBe('closed');
  expect(Date.parse(time) - closedAtMs).toBeGreaterThanOrEqual(CLOSED_MS - 1);
});

it('kills no node and no task when the control plane is frozen, and then dead, for longer than the timeouts', async () => {
  await stage.addWorker('a');
  const job = await stage.start('', `${gate('outlived')}; echo $BERTH_ATTEMPT`, { selector: on('a') });
  const plane = ['worker-gateway', 'scheduler', 'gcs', 'nats', 'postgres'];

  for (const name of plane) await cluster.freeze(name);
  await sleep(SILENCE_MS + 500);
  for (const name of plane) await cluster.resume(name);
  await stage.run('true', { selector: on('a') });

  await ScriptedWorker.join(cluster, 'witness');
  const killed = ['worker-gateway', 'gcs'];
  for (const name of killed) await cluster.kill(name, { restart: false });
  await sleep(SILENCE_MS + 500);
  await Promise.all(killed.map((name) => cluster.restart(name)));
  // The witness does not connect again, so its death shows that the fresh grace period is over.
  await deathOf('witness');

  stage.open('outlived');
  expect(await stage.linesOf(job)).toEqual(['1']);
  expect(await cluster.events('node.died', { node: 'a' })).toEqual([]);
});

it('gives a node that is back from the dead no work until its stale attempt is gone', async () => {
  const check =
    '[ $BERTH_ATTEMPT = 2 ] && { [ -e /proc/$(cat stale.pid) ] && echo both || echo alone; exit; }';
  await stage.addWorker('b');
  const job = await stage.start(`${check}; echo $$ >stale.pid`, 'exec sleep 600', {
    selector: on('b'),
    allowOverlap: true,
  });

  await cluster.freeze('b');
  const death = await deathOf('b');
  expect(death.data.reason).toBe('silent');
  expect((await cluster.event('attempt.ended', { job })).data).toMatchObject({
    reason: 'NODE_LOST',
    causePosition: death.position,
    verdict: { outcome: 'REQUEUED', spends: 'loss' },
  });
  expect(stage.runs('stale.pid')).toBe(true);

  await cluster.resume('b');
  expect(await stage.linesOf(job)).toEqual(['alone']);
});
