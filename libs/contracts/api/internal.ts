import { z } from 'zod';
import { deviceGrant } from '../devices/index.js';
import { cursor, ledgerEntry, snapshotHeader } from '../ledger.js';
import { count, id, name, sha256 } from '../names.js';
import { workerView } from '../node.js';
import { scaleEventsInput, scaleEventsPage, scaleStatus } from '../scaling.js';
import { attemptReport, healthProblem, hello, selfDrain } from '../worker-protocol.js';
import { lineInput, lineReport } from './line.js';
import { nothing, operation, waitMs } from './operation.js';
import { measureInput, nodeReadings } from './top.js';
import { waitExplanation } from './views.js';

/** Where one task or bundle is to go. */
const proposedPlacement = z.strictObject({
  node: name,
  /** For a task inside a group, the bundle that it draws on; for a bundle, its own index. */
  bundle: count.optional(),
  devices: z.array(deviceGrant).optional(),
  /** With devices: the version of the node's inventory that they were chosen from. */
  inventory: count.optional(),
});
export type ProposedPlacement = z.infer<typeof proposedPlacement>;
const placements = z.array(proposedPlacement);

/** One placement for each task from index `task` on: a single task, or a whole gang from 0. */
const ofTasks = z.strictObject({
  kind: z.literal('tasks'),
  job: id,
  task: count,
  placements,
  /** The position at which the job's demand last changed, if it ever did. */
  revision: count.optional(),
  /** It is preemptible, and takes room that is reserved for other work. */
  backfilled: z.literal(true).optional(),
});

/** One placement for each bundle that has no node, in their order. */
const ofGroup = z.strictObject({ kind: z.literal('group'), group: name, id, placements });

export const proposal = z.discriminatedUnion('kind', [
  ofTasks,
  ofGroup,
  /** The victims are to go, each judged after those before it, and `work` is to have their room. One attempt stands for its gang. */
  z.strictObject({
    kind: z.literal('preempt'),
    work: z.discriminatedUnion('kind', [ofTasks, ofGroup]),
    victims: z.array(z.union([z.strictObject({ attempt: id }), z.strictObject({ group: name, id })])),
  }),
  /** The tasks are to be queued ahead on the node, behind those of their job that hold room there. */
  ofTasks
    .pick({ job: true, revision: true })
    .extend({ kind: z.literal('queue'), node: name, tasks: z.array(count).min(1) }),
  /** What the job has queued ahead there is to be recalled, since the room is no longer its due. */
  z.strictObject({ kind: z.literal('recall'), job: id, node: name }),
  /** The group is to give up its bundles, so that the older group `to` can be repaired. */
  z.strictObject({ kind: z.literal('yield'), group: name, id, to: name }),
]);
export type Proposal = z.infer<typeof proposal>;
export type PlacementProposal = Extract<Proposal, { kind: 'tasks' | 'group' }>;

const from = { node: name, connection: id };

/** What a gateway tells gcs about a node. A report from any but the current connection is ignored. */
export const nodeReport = z.discriminatedUnion('kind', [
  /** `viewVersion` is of the last view that came before the report. */
  z.strictObject({ kind: z.literal('attempt'), ...from, viewVersion: count, report: attemptReport }),
  z.strictObject({ kind: z.literal('unacknowledged'), ...from, viewVersion: count, attempt: id }),
  z.strictObject({ kind: z.literal('never-sent'), ...from, attempt: id }),
  z.strictObject({ kind: z.literal('keepalive'), ...from, view: workerView }),
  selfDrain.extend({ kind: z.literal('drain'), ...from }),
  z.strictObject({ kind: z.literal('health'), ...from, problem: healthProblem.optional() }),
  z.strictObject({ kind: z.literal('goodbye'), ...from }),
]);
export type NodeReport = z.infer<typeof nodeReport>;

/** Served by gcs on `berth.internal.<name>`. Each is safe to repeat. */
export const internal = {
  'placement.propose': operation(
    'service',
    'Each proposal is taken or refused on its own.',
    z.strictObject({ proposals: z.array(proposal) }),
    z.strictObject({ refused: z.array(z.strictObject({ index: count, code: z.string() })) }),
  ),
  'node.register': operation(
    'service',
    'Registers a connection and reconciles its attempts, or lists the stale ones that must go first.',
    hello
      .omit({ type: true, protocol: true, token: true })
      .extend({ gateway: id, connection: id, digest: sha256 }),
    z.strictObject({ stale: z.array(z.string()) }),
  ),
  'node.report': operation(
    'service',
    'What workers said, in order.',
    z.strictObject({ reports: z.array(nodeReport) }),
    nothing,
  ),
  'node.lose': operation(
    'service',
    'Nodes that were observed to be silent. Ignored if gcs has changed epoch since.',
    z.strictObject({
      epoch: count,
      nodes: z.array(z.strictObject({ ...from, reason: z.enum(['closed', 'silent']) })),
    }),
    nothing,
  ),
  'nodetype.await': operation(
    'service',
    'Whether any node type is applied. Can wait for the first.',
    z.strictObject({ waitMs }),
    z.strictObject({ any: z.boolean() }),
  ),
  'ledger.read': operation(
    'service',
    'The events after a cursor. A cursor that is not in this ledger is refused as `diverged`, and recorded as a new timeline.',
    z.strictObject({ after: cursor }),
    z.strictObject({ entries: z.array(ledgerEntry), head: cursor, epoch: count }),
  ),
  'ledger.snapshot': operation(
    'service',
    'The latest snapshot, if there is one.',
    nothing,
    z.strictObject({ snapshot: snapshotHeader.optional() }),
  ),
  'ledger.chunk': operation(
    'service',
    'One chunk of a snapshot; absent once that snapshot is pruned.',
    z.strictObject({ position: count, index: count }),
    z.strictObject({ chunk: z.string().optional() }),
  ),
};

/** Which waiting work is meant. The answering service first catches up to `position`. */
export const waitingWork = z.strictObject({ kind: z.enum(['job', 'group']), name, position: count });
export type WaitingWork = z.infer<typeof waitingWork>;

/** Served by the other services on `berth.internal.<name>`, the bare input as the body. Any one replica answers. */
export const advice = {
  'scheduler.explain': operation(
    'service',
    'Why work is not placed. With `projects`, it names only work of those.',
    waitingWork.extend({ projects: z.array(z.string()).optional(), brief: z.boolean().optional() }),
    waitExplanation,
  ),
  'scheduler.reasons': operation(
    'service',
    'The same in a few words, for as many of these jobs as a bounded effort allows, by id.',
    z.strictObject({ jobs: z.array(id), position: count }),
    z.strictObject({ reasons: z.record(z.string(), z.string()) }),
  ),
  'scheduler.line': operation(
    'service',
    'Answers `line`. With `projects`, it names only work of those.',
    lineInput.extend({ projects: z.array(z.string()).optional(), position: count }),
    lineReport,
  ),
  'autoscaler.explain': operation(
    'service',
    'What is being launched for it, or why nothing is.',
    waitingWork,
    z.strictObject({ note: z.string().optional() }),
  ),
  'gateway.measure': operation(
    'service',
    'What attempts use now. Only the gateway that is named answers.',
    measureInput,
    z.strictObject({ nodes: z.array(nodeReadings) }),
  ),
  'autoscaler.status': operation('service', 'Answers `scale.status`.', nothing, scaleStatus),
  'autoscaler.events': operation('service', 'Answers `scale.events`.', scaleEventsInput, scaleEventsPage),
};

/** Each gateway says this every second on `berth.internal.gateway.alive`, so that the others notice its loss. */
export const gatewayAlive = z.strictObject({ gateway: id });
