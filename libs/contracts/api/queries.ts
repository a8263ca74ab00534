import { z } from 'zod';
import { jobReference } from '../dependency.js';
import { indexesInput } from '../indexes.js';
import { jobState } from '../job.js';
import { cursor, ledgerEntry, snapshotHeader } from '../ledger.js';
import { LIMITS } from '../limits.js';
import { count, id, instantMs, name, projectName, sha256, text } from '../names.js';
import { scaleEventsInput, scaleEventsPage, scaleStatus } from '../scaling.js';
import { outputStream } from './bytes.js';
import { lineInput, lineReport } from './line.js';
import { at, nothing, operation, waitMs } from './operation.js';
import { load, nodeTile } from './overview.js';
import { graphJob, jobGraphInput, taskMap, taskMapInput } from './pictures.js';
import { queueInput, queuePage } from './queue.js';
import { loadSample, periodInput, shareHistory, shareHistoryInput } from './samples.js';
import { sharesInput, sharesPage } from './shares.js';
import { storageUsage } from './storage.js';
import { taskSummary } from './tasks.js';
import { runningTask, topInput } from './top.js';
import { usageSumsInput, usageSumsPage } from './usage.js';
import {
  endedAttemptSummary,
  explanation,
  groupDetail,
  groupSummary,
  jobDetail,
  jobSummary,
  liveAttemptSummary,
  nodeDetail,
  nodeSummary,
  tokenSummary,
} from './views.js';

const SEARCH_LENGTH = 4096;
/** More than there are. */
const EVENT_TYPES = 256;

const limit = z.int().min(1).max(1000).default(200);

const logChunk = z.object({
  attempt: id,
  index: count.max(2 ** 31 - 1),
  stream: outputStream,
  data: z.base64().max(Math.ceil(LIMITS.logChunkBytes / 3) * 4),
  task: count,
  number: count,
  /** How much the attempt had written to this stream before. A jump shows a gap. */
  offset: count.optional(),
});

/** A page ends at its limit or at a size in bytes; `next`, when present, is where the following one starts. */
export const queries = {
  whoami: operation(
    'reader',
    'Who the token speaks for.',
    nothing,
    z.strictObject({
      actor: z.string(),
      role: z.string(),
      projects: z.array(z.string()).optional(),
      /** The Unix account that the token is bound to. */
      account: z.string().optional(),
      session: z.string().optional(),
    }),
  ),
  'session.create': operation(
    'reader',
    'A stand-in for the token, for the dashboard. A `link` lasts an hour, and can only be traded for a `browser` ' +
      'session. That lasts a week, and can query, cancel, hold, release, change a priority, drain and undrain as far as the token may. ' +
      "It can retry, unchanged, what was submitted under the token's name and Unix account.",
    z.strictObject({ kind: z.enum(['link', 'browser']) }),
    z.strictObject({ secret: z.string(), expiresAtMs: instantMs }),
  ),
  'moment.find': operation(
    'reader',
    "The time of a position's event; or with `atMs`, the position before the first event that is later; or with neither, the ledger's head and the time by gcs's clock. " +
      'Every query that takes `at` answers as it would have at that position.',
    z
      .strictObject({ at, atMs: instantMs.optional() })
      .refine((input) => !input.at || input.atMs === undefined, {
        path: ['atMs'],
        message: 'cannot be combined with at',
      }),
    z.strictObject({ position: count, atMs: instantMs }),
  ),
  'job.get': operation(
    'reader',
    'One job. Can wait for it to end.',
    z.strictObject({ job: id, waitMs, at }),
    jobDetail,
  ),
  'job.find': operation(
    'reader',
    "The jobs that a reference may stand for, live or ended: a job's id, else its name or its number (`12` or `j12`), else the start of its id. `more` means that there are others.",
    z.strictObject({ reference: text(253) }),
    z.strictObject({
      jobs: z.array(jobSummary.pick({ id: true, name: true, state: true, owner: true, submittedAtMs: true })),
      more: z.boolean(),
    }),
  ),
  'job.describe': operation(
    'reader',
    'Several jobs by id, live or ended, in the order asked and as many as fit a page.',
    z.strictObject({ jobs: z.array(id).min(1).max(LIMITS.describedJobs), at }),
    z.strictObject({ jobs: z.array(jobSummary) }),
  ),
  'job.list': operation(
    'reader',
    'Jobs, newest first. `search` looks in the id, the name and the whole command. With `explain`, the scheduler is asked for the `waitReason` of pending jobs.',
    z.strictObject({
      states: z.array(jobState).min(1).optional(),
      project: projectName.optional(),
      /** Any part of the project's name. */
      projectSearch: text(253).optional(),
      name: text(253).min(1).optional(),
      owner: text(253).min(1).optional(),
      group: name.optional(),
      search: text(SEARCH_LENGTH).optional(),
      /** Leaves out the jobs that had ended before then. */
      sinceMs: instantMs.optional(),
      explain: z.boolean().optional(),
      before: count.optional(),
      limit,
      at,
    }),
    z.strictObject({ jobs: z.array(jobSummary), next: count.optional() }),
  ),
  'queue.list': operation(
    'reader',
    'Every task that waits or runs, by job and oldest first, in a form that suits a long queue. A job with over 500 running tasks comes in several entries.',
    queueInput,
    queuePage,
  ),
  'job.attempts': operation(
    'reader',
    "A job's ended attempts, oldest first, and its live ones up to the limit. With `task`, one page has that task's latest, without those that were declined.",
    z.strictObject({ job: id, task: count.optional(), after: count.optional(), limit, at }),
    z.strictObject({
      live: z.array(liveAttemptSummary),
      ended: z.array(endedAttemptSummary),
      next: count.optional(),
    }),
  ),
  'task.list': operation(
    'reader',
    "A job's tasks by index, each with its latest attempt. With `node`, a page may be short or empty though more follow.",
    z.strictObject({
      job: id,
      states: z.array(jobState).min(1).optional(),
      tasks: indexesInput.optional(),
      node: name.optional(),
      after: count.optional(),
      limit,
      at,
    }),
    z.strictObject({ tasks: z.array(taskSummary), next: count.optional() }),
  ),
  'task.map': operation(
    'reader',
    "The states of a job's tasks in up to 2,000 cells, by index. A cell has one task if that fits, or else 10, 100 or 1,000.",
    taskMapInput,
    taskMap,
  ),
  'job.graph': operation(
    'reader',
    'The jobs that dependencies connect with a job, live or ended, with parents first. Of a large pipeline it gives a part around the job, with up to 600 dependencies.',
    jobGraphInput,
    z.strictObject({ jobs: z.array(graphJob) }),
  ),
  'job.logs': operation(
    'reader',
    "A job's output after a cursor, in base64. Can wait for more. `done` means that the job has ended and nothing is left.",
    z.strictObject({ job: id, task: count.optional(), after: count.default(0), waitMs }),
    z.strictObject({ chunks: z.array(logChunk), next: count, done: z.boolean() }),
  ),
  'group.get': operation(
    'reader',
    "One group. Can wait for it to be placed or removed. A name can be used again, so `before` gives the last group that was created before that position, such as a job's.",
    z.strictObject({ group: name, before: count.optional(), waitMs, at }),
    groupDetail,
  ),
  'group.events': operation(
    'reader',
    'The latest events of the group that `group.get` gives, and of its bundles, newest first.',
    z.strictObject({ group: name, before: count.optional(), limit, at }),
    z.strictObject({ entries: z.array(ledgerEntry) }),
  ),
  'group.list': operation(
    'reader',
    'Groups that are not removed, oldest first.',
    z.strictObject({ after: count.optional(), limit, at }),
    z.strictObject({ groups: z.array(groupSummary), next: count.optional() }),
  ),
  'node.get': operation(
    'reader',
    'One node. Can wait for it to be empty, or no longer draining.',
    z.strictObject({ node: name, waitMs, at }),
    nodeDetail,
  ),
  'node.list': operation(
    'reader',
    'Nodes by name.',
    z.strictObject({ draining: z.boolean().optional(), after: name.optional(), limit }),
    z.strictObject({ nodes: z.array(nodeSummary), next: z.string().optional() }),
  ),
  'node.describe': operation(
    'reader',
    'Several nodes with their holders, as many as fit a page. Unknown names are left out.',
    z.strictObject({ nodes: z.array(name).max(100), at }),
    z.strictObject({ nodes: z.array(nodeDetail) }),
  ),
  'node.search': operation(
    'reader',
    'The nodes on which a job or group holds something, by any part of its id, name, owner or project. `more` means that there may be others.',
    z.strictObject({ holder: text(253).min(1), at }),
    z.strictObject({ nodes: z.array(z.string()), more: z.boolean() }),
  ),
  'cluster.map': operation(
    'reader',
    'The state and use of every node, by name. The present may lag by a second for every 5,000 nodes. With `at`, it also gives the totals.',
    z.strictObject({ after: name.optional(), at }),
    z.strictObject({ tiles: z.array(nodeTile), load: load.optional(), next: z.string().optional() }),
  ),
  'cluster.load': operation(
    'reader',
    'Use and queue length since this gcs took the lead, oldest first. Older samples are further apart. ' +
      'With `periodMs` or `untilMs`, those of that period, under whichever gcs.',
    periodInput,
    z.strictObject({ samples: z.array(loadSample) }),
  ),
  'cluster.storage': operation(
    'administrator',
    "What takes the room in gcs's database and blob store, and how far the ledger is archived.",
    nothing,
    storageUsage,
  ),
  why: operation(
    'reader',
    "Why a job or group waits, or why a job ended. `of` is a group's name, or a job's id, its name or the start of its id. `positions` adds places in the ledger.",
    z.strictObject({
      of: jobReference,
      positions: z.boolean().optional(),
      /** Leaves out the place in line and the estimated start, which cost the scheduler the most. */
      brief: z.boolean().optional(),
      at,
    }),
    explanation,
  ),
  top: operation(
    'reader',
    'Running tasks in the order of their placement, with what each uses now. Their nodes are asked, which takes half a second.',
    topInput,
    z.strictObject({ tasks: z.array(runningTask), next: count.optional() }),
  ),
  line: operation(
    'reader',
    'The head of the waiting work, in order, with the place and start that `why` gives each; the reservations; and maintenance ' +
      'that is due. Work of other projects is counted, and not named. On a large or busy cluster it may be up to a minute old.',
    lineInput,
    lineReport,
  ),
  shares: operation(
    'reader',
    "The tree of projects, with what each is entitled to, holds, has used and waits for: the caller's projects, those " +
      'above them, and the rest of each level as one row. It may lag by a second for every 5,000 projects, jobs and running tasks.',
    sharesInput,
    sharesPage,
  ),
  'shares.history': operation(
    'reader',
    "What the cluster and some projects were entitled to, held and waited for of one resource, over time. Each project must be the caller's, or above one that is.",
    shareHistoryInput,
    shareHistory,
  ),
  'usage.sums': operation(
    'reader',
    "What the caller's projects held, as `client.usage` totals it. Rows with the same keys, from all pages, add up. A page may be empty though more follow.",
    usageSumsInput,
    usageSumsPage,
  ),
  'scale.status': operation(
    'administrator',
    'Instances, waiting demand, recent decisions and the cost an hour.',
    nothing,
    scaleStatus,
  ),
  'scale.events': operation(
    'administrator',
    "A page of the autoscaler's own hash-chained events after a position.",
    scaleEventsInput,
    scaleEventsPage,
  ),
  'token.list': operation(
    'administrator',
    'Tokens in force, by name.',
    z.strictObject({ after: name.optional(), limit }),
    z.strictObject({ tokens: z.array(tokenSummary), next: z.string().optional() }),
  ),
  'snapshot.find': operation(
    'administrator',
    'The latest snapshot at or before a position, if there is one. With `atMs`, every event up to it is known to be readable and no later than that time.',
    z.strictObject({ atMost: count, atMs: instantMs.optional() }),
    z.strictObject({ snapshot: snapshotHeader.optional() }),
  ),
  'snapshot.read': operation(
    'administrator',
    'One chunk of a snapshot; absent once that is pruned. What a chunk holds may change in any release.',
    z.strictObject({ position: count, index: count.max(2 ** 31 - 1) }),
    z.strictObject({ chunk: z.string().optional() }),
  ),
  'events.list': operation(
    'reader',
    "Events after a position: all for an administrator, else those of the caller's projects. Can wait for more. " +
      '`types` leaves the others out of each page, and so does `about`, the id or name of a job, node or group, which is for administrators. ' +
      '`limit` counts those that are left out too; without it, an index finds the others. With the hash at that position, a restored ledger is refused as `diverged`.',
    z.strictObject({
      after: count.default(0),
      hash: sha256.optional(),
      types: z.array(text(64)).min(1).max(EVENT_TYPES).optional(),
      about: text(253).optional(),
      limit: z.int().min(1).optional(),
      waitMs,
    }),
    z.strictObject({ entries: z.array(ledgerEntry), next: cursor, head: cursor }),
  ),
};
