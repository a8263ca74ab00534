import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import { ledgerFormat, LIMITS, STREAMS, type LedgerEvent } from '#contracts';
import { emptyCluster, evolve, snapshotOf, type Cluster } from '#domain/cluster';
import { BusyLedger } from '#domain/testing';
import { SERVICE_NAMES } from '#local-cluster';
import { Backups } from '#testing';
import { PastWriter } from '#testing/past';
import { percentile, timeMs, type Figures } from '../figures.js';
import { cpuMsOf, waitedForCpuMs } from '../meters.js';
import type { Rig, Scenario } from '../rig.js';

/** The length of the ledger at each round of measurements. */
const SIZES = (process.env.HISTORY_EVENTS ?? '1000000,10000000').split(',').map(Number);
/** What each round adds is spread over this time. */
const ROUND_MS = 21 * 86_400_000;
const NODES = 500;
const FOLLOWERS = SERVICE_NAMES.filter((name) => name !== 'gcs');
const EVENTS_PER_TASK = 3.1;
const BATCH_EVENTS = 4000;
const RUNS = 3;
const PROBE_MS = 50;
/** How far the last kept snapshot may trail the head when all are taken. */
const KEPT_WITHIN_EVENTS = 100_000;

/** What the commands ask about. */
interface Subjects {
  job: string;
  array: string;
  tasks: number;
}

/** Appends a round's events, as a release without the index would have left them. */
async function writePast(rig: Rig, state: Cluster, events: number, startMs: number): Promise<Subjects> {
  const writer = await PastWriter.open(rig.cluster);
  while (state.position < writer.cursor.position)
    for (const entry of await writer.store.read(state.position, { maxBytes: LIMITS.pageBytes }))
      evolve(state, ledgerFormat.decode(entry));
  const first = state.position;
  const stepMs = (ROUND_MS * EVENTS_PER_TASK) / (events - first);
  const ledger = new BusyLedger({ nodes: NODES, stepMs, largestArray: 2000, seed: events });
  Object.assign(ledger, { cluster: state, nowMs: startMs });
  const subjects: Subjects = { job: '', array: '', tasks: 0 };
  const note = ({ type, data, position }: LedgerEvent): void => {
    if (type === 'attempt.ended') subjects.tasks++;
    if (type !== 'job.submitted' || position > (first + events) / 2) return;
    if (data.spec.tasks === 1) subjects.job = data.job;
    else if (data.spec.tasks >= 1000) subjects.array = data.job;
  };
  const flush = (): Promise<void> => {
    const batch = ledger.take();
    batch.forEach(note);
    return writer.append(batch);
  };
  ledger.open();
  while (state.position < events) {
    ledger.step();
    if (ledger.unread.length >= BATCH_EVENTS) await flush();
  }
  ledger.close();
  await flush();
  await writer.close(snapshotOf(state));
  return subjects;
}

/** gcs would publish every event after the stream's last. It fills an empty stream with the latest only. */
async function emptyStream({ cluster }: Rig): Promise<void> {
  const nats = await connect(cluster.natsOptions);
  await (await nats.jetstreamManager()).streams.purge(STREAMS.events);
  await nats.close();
}

/** Starts gcs, and asks it something all the while that it indexes. */
async function catchUp({ cluster, api }: Rig, events: number, added: number): Promise<Figures> {
  await cluster.restart('gcs');
  const [pid, startMs] = [cluster.pid('gcs') ?? 0, performance.now()];
  const cpuBeforeMs = cpuMsOf(pid);
  const isDone = async (): Promise<boolean> =>
    ((await cluster.metric('gcs', 'berth_history_position')) ?? 0) >= events &&
    ((await cluster.metric('gcs', 'berth_kept_snapshot_position')) ?? 0) >= events - KEPT_WITHIN_EVENTS;
  const answers: number[] = [];
  do {
    answers.push(await timeMs(() => api.call('whoami', {})));
    await sleep(PROBE_MS);
  } while (answers.length % 10 !== 0 || !(await isDone()));
  return {
    'catchUp.perSecond': (1000 * added) / (performance.now() - startMs),
    'catchUp.gcsPerEvent.us': (1000 * (cpuMsOf(pid) - cpuBeforeMs)) / added,
    'catchUp.answerMedian.ms': percentile(answers, 0.5),
    'catchUp.answerP99.ms': percentile(answers, 0.99),
  };
}

/** `allCpu` is the CPU time of the command, gcs and Postgres together, which other load on the machine changes less. */
async function timeCommands(
  { cluster }: Rig,
  { job, array }: Subjects,
  startMs: number,
  reader: string,
): Promise<Figures> {
  const at = (share: number): string => new Date(startMs + share * ROUND_MS).toISOString();
  const period = (run: number): string[] => ['--from', at(0.11 + run / 50), '--to', at(0.83 + run / 50)];
  // A replay's time depends on the distance from a snapshot, so each run asks for another moment.
  const moment = (run: number): string[] => ['--at', at(0.31 + run / 7)];
  const commands: Record<string, (run: number) => string[]> = {
    auditUsage: (run) => ['audit', 'usage', ...period(run)],
    usageByOwnerAndDay: () => ['usage', '--by', 'project,owner,day'],
    usageByNode: (run) => ['usage', '--by', 'node', ...period(run)],
    usageOfReader: (run) => ['usage', '--by', 'name', ...period(run)],
    historyOfJob: () => ['audit', 'history', job],
    historyOfArray: () => ['audit', 'history', array || job],
    who: (run) => ['audit', 'who', '--node', 'node-5', ...moment(run)],
    state: (run) => ['audit', 'state', ...moment(run)],
    eventsOfRareType: () => ['events', '--type', 'node.died'],
    eventsOfScatteredType: () => ['events', '--type', 'node.draining'],
  };
  const cpuMs = (): number =>
    waitedForCpuMs() + cpuMsOf(cluster.pid('gcs') ?? 0) + cpuMsOf(cluster.pid('postgres') ?? 0);
  const figures: Figures = {};
  for (const [name, args] of Object.entries(commands)) {
    const env = name === 'usageOfReader' ? { BERTH_TOKEN: reader } : {};
    const samples: number[] = [];
    const beforeMs = cpuMs();
    for (let run = 0; run < RUNS; run++)
      samples.push(await timeMs(() => cluster.spawn(args(run), { env }).output()));
    figures[`${name}.ms`] = percentile(samples, 0.5);
    figures[`${name}.allCpu.ms`] = (cpuMs() - beforeMs) / RUNS;
  }
  return figures;
}

async function storedBytes({ cluster }: Rig): Promise<number> {
  const [row] = await new Backups(cluster).sql<{ bytes: string }>(
    'gcs',
    `SELECT sum(pg_total_relation_size(name)) AS bytes
     FROM unnest('{history_parts, snapshots, snapshot_chunks}'::regclass[]) AS name`,
  );
  return Number(row?.bytes);
}

export const history: Scenario = {
  summary: `whole commands on the past, at ${SIZES.join(' and ')} events; HISTORY_EVENTS sets other sizes`,
  once: true,
  optional: true,
  verifies: true,
  async run(rig) {
    const { cluster } = rig;
    const { secret } = await cluster.client.createToken({
      name: 'reader',
      role: 'reader',
      projects: ['project-1'],
    });
    const verify = (): Promise<string> =>
      cluster.output('audit', 'verify', '--checkpoint', cluster.at('checkpoint'));
    // No event may be older than those that the cluster has written, or a time would not lead past them.
    const [state, firstMs] = [emptyCluster(), Date.now()];
    const figures: Figures = {};
    let tasks = 0;
    for (const [round, events] of SIZES.entries()) {
      const [startMs, added] = [firstMs + round * ROUND_MS * 1.05, events - state.position];
      for (const name of FOLLOWERS) await cluster.kill(name, { restart: false });
      const subjects = await writePast(rig, state, events, startMs);
      console.error(`the ledger has ${state.position} events`);
      await emptyStream(rig);
      const catchingUp = await catchUp(rig, events, added);
      for (const name of FOLLOWERS) await cluster.restart(name);
      const measured: Figures = {
        ...catchingUp,
        ...(await timeCommands(rig, subjects, startMs, secret)),
        'stored.bytesPerTask': (await storedBytes(rig)) / (tasks += subjects.tasks),
        ...Object.fromEntries(SERVICE_NAMES.map((name) => [`memory.${name}.mb`, rig.memoryMb(name)])),
        'memory.gcsPeak.mb': rig.memoryMb('gcs', 'VmHWM'),
      };
      // The audit takes minutes.
      console.error(events, JSON.stringify(measured));
      measured['verify.perSecond'] = (1000 * added) / (await timeMs(verify));
      measured['verifyAgain.ms'] = await timeMs(verify);
      for (const [name, value] of Object.entries(measured)) figures[`history.${events}.${name}`] = value;
    }
    return figures;
  },
};
