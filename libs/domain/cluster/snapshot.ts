import {
  LIMITS,
  type Demand,
  type DeviceClaim,
  type DeviceClass,
  type DeviceGrant,
  type NodeType,
} from '#contracts';
import type { DeviceSource } from '../devices/index.js';
import { emptyCluster, existing, type Cluster } from './cluster.js';
import { addGroup } from './groups/evolve.js';
import { bundleAt, newGroup, type GroupFacts } from './groups/group.js';
import { holdAttempt, holdBundle } from './holdings.js';
import type { AttemptFacts } from './jobs/attempt.js';
import { addJob } from './jobs/evolve.js';
import { newJob, type History, type JobFacts, type MemberEnding } from './jobs/job.js';
import { indexNode } from './nodes/evolve.js';
import { newNode, type NodeFacts } from './nodes/node.js';
import type { Token } from './tokens/tokens.js';

/** Raise it when a row changes. gcs then discards older snapshots and replays the ledger. */
const VERSION = 2;

/** No row is much larger than the event that it came from, so every chunk fits a message. */
type Row =
  | ['head', version: number, position: number, timeline: string]
  | ['rules', Cluster['rules']]
  | ['token', Token]
  | ['type', NodeType]
  | ['class', DeviceClass]
  | ['claim', key: string, DeviceClaim]
  | ['source', DeviceSource]
  | ['node', NodeFacts]
  | ['group', GroupFacts, Demand[]]
  | ['bundle', group: string, index: number, node: string, devices: DeviceGrant[] | null]
  | ['job', JobFacts]
  | ['history', job: string, task: number, History]
  | ['requeued', job: string, task: number]
  | ['ending', job: string, MemberEnding]
  | ['attempt', AttemptFacts, inBundle: boolean];

function* rowsOf(cluster: Cluster): Generator<Row> {
  yield ['head', VERSION, cluster.position, cluster.timeline];
  yield ['rules', cluster.rules];
  for (const token of cluster.tokens.byId.values()) yield ['token', token];
  for (const type of cluster.nodeTypes.values()) yield ['type', type];
  for (const object of cluster.deviceClasses.values()) yield ['class', object];
  for (const [key, claim] of cluster.claims) yield ['claim', key, claim];
  for (const source of cluster.devices.sources()) yield ['source', source];
  const unretired = [...cluster.nodes.values()].filter(({ life }) => life !== 'retired');
  for (const { labels, used, attempts, bundles, ...facts } of [...unretired, ...cluster.retired])
    yield ['node', facts];
  for (const { weightBytes, bundles, jobs, ...facts } of cluster.groups.values()) {
    yield ['group', facts, bundles.map(({ demand }) => demand)];
    for (const { index, node, devices } of bundles)
      if (node) yield ['bundle', facts.name, index, node.name, devices ?? null];
  }
  for (const {
    weightBytes,
    attempts,
    requeued,
    histories,
    endings = [],
    ...facts
  } of cluster.jobs.values()) {
    yield ['job', facts];
    for (const [task, history] of histories) yield ['history', facts.id, task, history];
    for (const task of requeued) yield ['requeued', facts.id, task];
    for (const ending of endings) yield ['ending', facts.id, ending];
  }
  for (const { id, job, node, bundle, ...facts } of cluster.attempts.values())
    yield ['attempt', facts, bundle !== undefined];
}

function restoreRow(cluster: Cluster, row: Row): unknown {
  switch (row[0]) {
    case 'head':
      if (row[1] !== VERSION) throw new Error(`the snapshot has version ${row[1]}, not ${VERSION}`);
      return Object.assign(cluster, { position: row[2], timeline: row[3] });
    case 'rules':
      return Object.assign(cluster, { rules: row[1] });
    case 'token':
      return cluster.tokens.add(row[1]);
    case 'type':
      return cluster.nodeTypes.set(row[1].name, row[1]);
    case 'class':
      return cluster.deviceClasses.set(row[1].metadata.name, row[1]);
    case 'claim':
      return cluster.claims.set(row[1], row[2]);
    case 'source':
      return cluster.devices.publish(row[1].source, row[1].slices, row[1].version);
    case 'node':
      cluster.nodes.set(row[1].name, newNode(row[1]));
      return indexNode(cluster, existing(cluster.nodes, row[1].name));
    case 'group':
      return addGroup(cluster, newGroup(row[1], row[2]));
    case 'bundle':
      return holdBundle(
        cluster,
        bundleAt(existing(cluster.groups, row[1]), row[2]),
        existing(cluster.nodes, row[3]),
        row[4] ?? undefined,
      );
    case 'job':
      return addJob(cluster, newJob(row[1]));
    case 'history':
      return existing(cluster.jobs, row[1]).histories.set(row[2], row[3]);
    case 'requeued':
      return existing(cluster.jobs, row[1]).requeued.add(row[2]);
    case 'ending':
      return (existing(cluster.jobs, row[1]).endings ??= []).push(row[2]);
    case 'attempt': {
      const { group = '', bundle = 0 } = row[1].placed;
      return holdAttempt(
        cluster,
        row[1],
        row[2] ? bundleAt(existing(cluster.groups, group), bundle) : undefined,
      );
    }
  }
}

/** A character takes up to three bytes, and quoting a chunk adds more. */
const CHUNK_LENGTH = LIMITS.pageBytes / 2;

export function snapshotOf(cluster: Cluster): string[] {
  const chunks: string[] = [];
  let rows: string[] = [];
  let length = 0;
  for (const row of rowsOf(cluster)) {
    const text = JSON.stringify(row);
    if (length > 0 && length + text.length > CHUNK_LENGTH) {
      chunks.push(`[${rows.join()}]`);
      [rows, length] = [[], 0];
    }
    rows.push(text);
    length += text.length;
  }
  return [...chunks, `[${rows.join()}]`];
}

/** For a reader that must pause between chunks. Start from an empty cluster, and keep to their order. */
export function restoreChunk(cluster: Cluster, chunk: string): void {
  for (const row of JSON.parse(chunk) as Row[]) restoreRow(cluster, row);
}

/** No chunks give an empty cluster. */
export function restoreCluster(chunks: Iterable<string>): Cluster {
  const cluster = emptyCluster();
  for (const chunk of chunks) restoreChunk(cluster, chunk);
  return cluster;
}
