import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isGivenBack, type EventType } from '#contracts';
import { MARK, markOf } from '#local-cluster';
import { isAlive, processesWith } from '#servers';
import { Backups, TestCluster } from '#testing';
import { runCampaign, type Extent } from './campaign.js';
import { Clocks } from './clocks.js';
import { Clones } from './clones.js';
import { converge } from './convergence.js';
import { Disk, hasOwnMounts } from './disk.js';
import { History } from './history.js';
import { Injector, type Stage } from './injector.js';
import { Ledger } from './ledger.js';
import { Network } from './network.js';
import { judgeOutput } from './output.js';
import { CLIENTS, KINDS, LEASE_MS, WORKERS } from './plan.js';
import { Tasks } from './tasks.js';
import { TraceFile } from './trace-file.js';
import { judge } from './verdict.js';
import { BURST_TYPE, PROJECTS, WORKER_CPU, Workload } from './workload.js';

export const REPLICAS = { gcs: 2, scheduler: 2, 'worker-gateway': 2, autoscaler: 2, nats: 3 };
/** Short, so that nodes die and restarts read snapshots within a run. */
const SETTINGS = {
  BERTH_CLOSED_TIMEOUT: '3s',
  BERTH_SILENCE_TIMEOUT: '6s',
  BERTH_LEASE: `${LEASE_MS}ms`,
  BERTH_RETRY_BACKOFF: '200ms',
  BERTH_MIN_RUN_TIME: '500ms',
  BERTH_SNAPSHOT_EVERY: '300',
};
const LAST_ANSWERS_MS = 180_000;

function countsOf(ledger: Ledger): string {
  const ended = ledger.ofType('attempt.ended').map(({ data }) => data);
  const givenUp = ended.filter(({ reason }) => reason === 'NODE_LOST');
  const count = (type: EventType): number => ledger.ofType(type).length;
  return `attempts that reported a pause: ${ended.filter(({ pausedMs }) => pausedMs).length}
attempts lost: ${count('attempt.lost')}
attempts found again: ${count('attempt.found')}
attempts given up: ${givenUp.length}
  of them when their leases had lapsed: ${givenUp.filter(({ evidence }) => evidence === 'lease-lapsed').length}
attempts preempted: ${count('attempt.preempted')}
attempts queued ahead: ${ledger.ofType('attempt.placed').filter(({ data }) => data.queuedAhead).length}
  of them given back: ${ended.filter(isGivenBack).length}
events: ${ledger.events.length} (${count('node.died')} node deaths, ${count('node.quarantined')} quarantines, ${count('job.excluded')} exclusions)`;
}

async function play(stage: Stage, extent: Extent): Promise<void> {
  const { cluster, workload, history, traces, clones, scratch } = stage;
  const injector = new Injector(stage);
  await cluster.client.command('apply', { objects: [BURST_TYPE, ...PROJECTS] });
  const finished = new AbortController();
  const noting = traces
    .noteEnds(cluster.client, finished.signal)
    .catch((error: unknown) => history.problems.push(`following the ledger failed: ${String(error)}`));
  await workload.start(extent.seed);
  const counts = await runCampaign(stage, injector, extent, console.log);
  const stuck = await Promise.race([workload.stop(), sleep(LAST_ANSWERS_MS, true, { ref: false })]);
  if (stuck) throw new Error('commands are not answered though the faults have stopped');
  const unrest = await converge(cluster, traces.path);
  finished.abort();
  await noting;
  if (unrest) history.problems.push(`no convergence: ${unrest}`);
  injector.checkAlive();

  const ledger = await new Backups(cluster).ledger();
  writeFileSync(join(scratch, 'history.json'), JSON.stringify({ ...history, ledger }));
  const verdict = judge({ ...history, lines: traces.read() }, ledger);
  const final = new Ledger(ledger);
  const replaced = history.restores.map((restore) => new Ledger(restore.replaced));
  history.problems.push(...verdict.problems, ...(await judgeOutput(cluster.client, final, replaced)));
  const total = [...counts.values()].reduce((sum, one) => sum + one, 0);
  console.log(`
faults: ${total} (${KINDS.map((kind) => `${kind} ${counts.get(kind) ?? 'unavailable'}`).join(', ')})
commands acknowledged: ${verdict.acknowledged}
  of them after a backup, and taken away by its restore: ${verdict.lostToRestores}
task runs: ${verdict.runs}
  of them repeated because a restore took the first away: ${verdict.rerunsAfterRestores}
clones that became their node: ${clones.joined}
${countsOf(final)}`);
}

/** One whole run. Gives what was wrong; the logs are then in `scratch`. */
export async function runTrial(scratch: string, extent: Extent, withoutLeases: boolean): Promise<string[]> {
  const disk = hasOwnMounts() ? await Disk.mount(join(scratch, 'disk')) : undefined;
  if (disk) process.env.TMPDIR = disk.path;
  else console.log('The full-disk fault is left out: this user cannot mount a tmpfs with `unshare --mount`.');
  const network = await Network.open();
  const history = new History();
  const traces = new TraceFile(join(scratch, 'traces'));
  const tasks = new Tasks(join(scratch, 'programs'), traces.path);
  const clocks = new Clocks(join(scratch, 'clocks'));
  const clones = new Clones();
  const cluster = await TestCluster.start({
    replicas: REPLICAS,
    workers: WORKERS.length,
    worker: { cpu: WORKER_CPU },
    env: SETTINGS,
    adjust: (program) => network.adjust(clocks.adjust(clones.remember(tasks.adjust(program)))),
  });
  const { httpUrl, token } = cluster.record;
  const workload = new Workload(network.route(CLIENTS, httpUrl), token, history, tasks, withoutLeases);
  await play(
    { cluster, network, workload, history, traces, tasks, clocks, clones, disk, scratch },
    extent,
  ).catch((error: Error) => history.problems.push(error.stack ?? error.message));

  cpSync(cluster.folder.at('logs'), join(scratch, 'logs'), { recursive: true });
  const [mark, running] = [markOf(cluster.folder), cluster.processes()];
  await cluster.close();
  network.close();
  await disk?.unmount();
  const left = [...running.filter(isAlive), ...processesWith(MARK, mark)];
  console.log(`processes left behind: ${left.length}`);
  return [...history.problems, ...left.map(({ commandLine }) => `left behind: ${commandLine}`)];
}
