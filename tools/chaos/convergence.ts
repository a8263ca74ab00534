import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import { STREAMS } from '#contracts';
import type { TestCluster } from '#testing';
import { WORKERS } from './plan.js';

const CONVERGE_MS = 180_000;
/** A job is kept off a node for at most this long. */
const LONGEST_EXCLUSION_MS = 1_200_000;
const FOLLOWERS = ['scheduler', 'scheduler-2', 'worker-gateway', 'worker-gateway-2'];
const AUTOSCALERS = ['autoscaler', 'autoscaler-2'];

async function streamEnd(cluster: TestCluster): Promise<number> {
  const nats = await connect(cluster.natsOptions);
  try {
    const { streams } = await nats.jetstreamManager();
    const { state } = await streams.info(STREAMS.events);
    const last = await streams.getMessage(STREAMS.events, { seq: state.last_seq });
    return Number(last.json<{ sequence: string }>().sequence);
  } finally {
    await nats.close();
  }
}

/** The first thing that is not yet as it is in a healthy cluster at rest. */
async function unrest(cluster: TestCluster, taskMark: string): Promise<string | undefined> {
  const { client } = cluster;
  for await (const { id, state } of client.jobs({ states: ['PENDING', 'RUNNING'] }))
    return `job ${id} is ${state}`;
  for await (const { name, state } of client.nodes())
    if (WORKERS.includes(name) !== (state === 'ALIVE')) return `node ${name} is ${state}`;
  for (const name of AUTOSCALERS)
    if ((await cluster.metric(name, 'berth_instances')) !== 0) return `${name} still has an instance`;
  const { position } = (await client.query('events.list', { limit: 1 })).head;
  for (const name of FOLLOWERS)
    if ((await cluster.metric(name, 'berth_ledger_position')) !== position)
      return `${name} is not at the head`;
  const end = await streamEnd(cluster);
  if (end !== position) return `the stream ends at ${end}, and the ledger at ${position}`;
  const stray = cluster
    .processes()
    .find(({ commandLine }) => commandLine.includes(taskMark) || commandLine.includes('/instances/'));
  return stray && `a process outlives its attempt or instance: ${stray.commandLine.slice(0, 200)}`;
}

/** For how long an unfinished job is still kept off some node. No command lifts that. */
async function exclusionsLeftMs(cluster: TestCluster): Promise<number> {
  const untilMs = new Map<string, Map<string, number>>();
  for await (const { type, data } of cluster.client.events()) {
    if (type === 'job.submitted') untilMs.set(data.job, new Map());
    else if (type === 'job.excluded') untilMs.get(data.job)?.set(data.node, data.untilMs);
    else if (type === 'job.unexcluded') untilMs.get(data.job)?.delete(data.node);
    else if (type === 'job.ended') untilMs.delete(data.job);
  }
  const lastMs = Math.max(0, ...[...untilMs.values()].flatMap((byNode) => [...byNode.values()]));
  return Math.min(lastMs - Date.now(), LONGEST_EXCLUSION_MS);
}

/** Once the faults have stopped. Gives what is still wrong when the time is up. */
export async function converge(cluster: TestCluster, taskMark: string): Promise<string | undefined> {
  const { client } = cluster;
  const giveUpAtMs = performance.now() + CONVERGE_MS + Math.max(0, await exclusionsLeftMs(cluster));
  // A restore brings back the drains and groups that users have since lifted and removed.
  for await (const { name } of client.groups()) await client.command('group.remove', { group: name });
  for (;;) {
    // A job that succeeds only now can still quarantine the node on which it failed.
    for await (const { name, drain, quarantines } of client.nodes())
      if (WORKERS.includes(name) && (quarantines?.length || (drain && drain.reason !== 'shutdown')))
        await client.command('node.undrain', { node: name });
    const wrong = await unrest(cluster, taskMark).catch(String);
    if (!wrong || performance.now() > giveUpAtMs) return wrong;
    await sleep(300);
  }
}
