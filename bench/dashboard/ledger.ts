import {
  GPU_DRIVER,
  gpuSlice,
  ledgerFormat,
  type Fact,
  type LedgerEntry,
  type PlacedAttempt,
} from '#contracts';
import { drive, emptyCluster, evolve, snapshotOf, type Cluster, type Decision } from '#domain/cluster';
import { unusedDevices } from '#domain/scheduling';
import { Database, PostgresEventStore } from '#event-store';
import { chain, eventText, type StoredRecord } from '#runtime';
import { until } from '#testing';
import { recordsOf } from '../../apps/gcs/core/index.js';

export interface Size {
  nodes: number;
  /** Unfinished ones, from the time that the queue has filled. Three for each node run. */
  jobs: number;
  events: number;
}

const GIB = 2 ** 30;
const BATCH = 5000;
/** A prime, which scatters one node's events and jobs all over the ledger. */
const STRIDE = 7919;
const LEASE_MS = 3_600_000;
const PROJECT = 'default';
const hasGpus = (node: number): boolean => node % 1000 < 250;
const nodeName = (node: number): string => `node-${node}`;

function registered(index: number): Fact {
  const node = nodeName(index);
  const gpus = Array.from({ length: 8 }, (_, at) => ({
    index: at,
    uuid: `${node}-${at}`,
    model: 'stand-in',
  }));
  const offer = {
    resources: { cpuMillis: 64_000, memoryBytes: 512 * GIB },
    labels: {},
    address: node,
    maxTasks: 1024,
    slices: hasGpus(index) ? [gpuSlice(node, gpus)] : undefined,
  };
  const from = { connection: node, gateway: 'g', journal: node, generation: 1, token: node };
  return { type: 'node.registered', data: { node, ...from, offer } };
}

/** Job `count` runs in a slot of its own until the job one round of slots later takes it. */
function attemptOf(count: number, job: string, { nodes }: Size): PlacedAttempt {
  const [index, gpuIndex] = [(count * STRIDE) % nodes, Math.floor(count / nodes) % 3];
  const node = nodeName(index);
  const grant = {
    claim: 'gpu',
    request: 'gpu',
    driver: GPU_DRIVER,
    pool: node,
    device: `gpu-${gpuIndex}`,
    gpuIndex,
  };
  return {
    ...{ attempt: `a${count}`, job, project: PROJECT, task: 0, number: 1, node },
    resources: { cpuMillis: 1000 * (1 + ((index * 7 + (index >> 6) * 3) % 21)), memoryBytes: 16 * GIB },
    devices: hasGpus(index) ? [grant] : undefined,
  };
}

function submitted(count: number, job: string, size: Size): Fact {
  const { resources: demand } = attemptOf(count, job, size);
  const command = ['python', 'train.py', '--seed', String(count)];
  const spec = { name: `sweep-${count}`, command, demand, tasks: 1, priority: 0, retries: 0, graceMs: 0 };
  return { type: 'job.submitted', data: { job, project: PROJECT, owner: 'admin', spec } };
}

function* facts(cluster: Cluster, size: Size): Generator<Fact> {
  const ids: string[] = [];
  const submit = (): Fact => {
    const job = `j${cluster.position + 1}-bench0`;
    return submitted(ids.push(job) - 1, job, size);
  };
  for (let node = 0; node < size.nodes; node++) yield registered(node);
  for (let count = 0; count < size.jobs; count++) yield submit();
  const tasks = { total: 1, waiting: 0, running: 0, succeeded: 1, failed: 0, cancelled: 0 };
  for (let count = 0; ; count++) {
    const earlier = count - 3 * size.nodes;
    if (earlier >= 0) {
      const ended = attemptOf(earlier, ids[earlier] ?? '', size);
      const ending = { reason: 'EXITED', exitCode: 0, verdict: { outcome: 'SUCCEEDED' } } as const;
      yield {
        type: 'attempt.ended',
        data: { ...ended, ...ending, owner: 'admin', placedAtMs: 0, causePosition: 0 },
      };
      yield { type: 'job.ended', data: { job: ended.job, project: PROJECT, state: 'SUCCEEDED', tasks } };
      yield submit();
    }
    yield { type: 'attempt.placed', data: attemptOf(count, ids[count] ?? '', size) };
  }
}

function* take(source: Iterator<Fact>, count: number): Decision {
  for (let taken = 0; taken < count; taken++) yield source.next().value as Fact;
}

/** Appends a synthetic history to a stopped gcs's ledger, with snapshots as often as gcs would take them. */
export async function seedLedger(url: string, size: Size): Promise<void> {
  const database = new Database({ url });
  const store = new PostgresEventStore(database);
  let head = await until(() => store.acquire('bench', LEASE_MS), 'gcs to give up its lease');
  const cluster = emptyCluster();
  for (const entry of await store.read(0, { maxBytes: GIB / 1024 }))
    evolve(cluster, ledgerFormat.decode(entry));

  const source = facts(cluster, size);
  for (let snapshotAt = 0; head.position < size.events;) {
    const entries: LedgerEntry[] = [];
    const records: StoredRecord[] = [];
    const fence = head;
    const context = { cluster, actor: 'bench', idTag: 'b', unusedDevices, nowMs: Date.now() };
    drive(context, { command: 'seed' }, take(source, BATCH), (event) => {
      entries.push(chain(entries.at(-1) ?? fence, eventText(event)));
      records.push(...recordsOf(cluster, event));
    });
    await store.append(fence, { entries, replies: [], records });
    const { position, hash } = entries.at(-1) ?? fence;
    head = { epoch: fence.epoch, position, hash };
    if (position - snapshotAt < cluster.nodes.size + cluster.jobs.size + cluster.attempts.size + BATCH)
      continue;
    await store.saveSnapshot({ position, hash }, snapshotOf(cluster));
    snapshotAt = position;
  }
  await store.resign(head.epoch);
  await database.close();
}
