import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { MARK, markOf } from '#local-cluster';
import { isAlive, processesWith } from '#servers';
import { Backups, TestCluster } from '#testing';
import { runCampaign, type Extent } from './campaign.js';
import { converge } from './convergence.js';
import { Disk, hasOwnMounts } from './disk.js';
import { History } from './history.js';
import { Injector, type Stage } from './injector.js';
import { Network } from './network.js';
import { CLIENTS, KINDS, WORKERS } from './plan.js';
import { judge } from './verdict.js';
import { BURST_TYPE, Workload } from './workload.js';

export const REPLICAS = { gcs: 2, scheduler: 2, 'worker-gateway': 2, autoscaler: 2, nats: 3 };
/** Short, so that nodes die and restarts read snapshots within a run. */
const SETTINGS = { BERTH_CLOSED_TIMEOUT: '3s', BERTH_SILENCE_TIMEOUT: '8s', BERTH_SNAPSHOT_EVERY: '300' };
const LAST_ANSWERS_MS = 180_000;

async function play(stage: Stage, extent: Extent): Promise<void> {
  const { cluster, workload, history, scratch } = stage;
  const injector = new Injector(stage);
  await cluster.client.command('apply', { objects: [BURST_TYPE] });
  workload.start(extent.seed);
  const counts = await runCampaign(stage, injector, extent, console.log);
  const stuck = await Promise.race([workload.stop(), sleep(LAST_ANSWERS_MS, true, { ref: false })]);
  if (stuck) throw new Error('commands are not answered though the faults have stopped');
  const unrest = await converge(cluster, history.traceFile);
  if (unrest) history.problems.push(`no convergence: ${unrest}`);
  injector.checkAlive();

  const ledger = await new Backups(cluster).ledger();
  writeFileSync(join(scratch, 'history.json'), JSON.stringify({ ...history, ledger }));
  const verdict = judge({ ...history, traces: history.traces() }, ledger);
  history.problems.push(...verdict.problems);
  const count = (type: string): number =>
    ledger.filter(({ text }) => text.includes(`"type":"${type}"`)).length;
  const total = [...counts.values()].reduce((sum, one) => sum + one, 0);
  console.log(`
faults: ${total} (${KINDS.map((kind) => `${kind} ${counts.get(kind) ?? 'unavailable'}`).join(', ')})
commands acknowledged: ${verdict.acknowledged}
  of them after a backup, and taken away by its restore: ${verdict.lostToRestores}
task runs: ${verdict.runs}
  of them repeated because a restore took the first away: ${verdict.rerunsAfterRestores}
events: ${ledger.length} (${count('node.died')} node deaths)`);
}

/** One whole run. Gives what was wrong; the logs are then in `scratch`. */
export async function runTrial(scratch: string, extent: Extent): Promise<string[]> {
  const disk = hasOwnMounts() ? await Disk.mount(join(scratch, 'disk')) : undefined;
  if (disk) process.env.TMPDIR = disk.path;
  else console.log('The full-disk fault is left out: this user cannot mount a tmpfs with `unshare --mount`.');
  const network = await Network.open();
  const history = new History(join(scratch, 'traces'));
  const cluster = await TestCluster.start({
    replicas: REPLICAS,
    workers: WORKERS.length,
    worker: { cpu: 2 },
    env: SETTINGS,
    adjust: (program) => network.adjust(program),
  });
  const { httpUrl, token } = cluster.record;
  const workload = new Workload(network.route(CLIENTS, httpUrl), token, history);
  await play({ cluster, network, workload, history, disk, scratch }, extent).catch((error: Error) =>
    history.problems.push(error.stack ?? error.message),
  );

  cpSync(cluster.folder.at('logs'), join(scratch, 'logs'), { recursive: true });
  const [mark, running] = [markOf(cluster.folder), cluster.processes()];
  await cluster.close();
  network.close();
  await disk?.unmount();
  const left = [...running.filter(isAlive), ...processesWith(MARK, mark)];
  console.log(`processes left behind: ${left.length}`);
  return [...history.problems, ...left.map(({ commandLine }) => `left behind: ${commandLine}`)];
}
