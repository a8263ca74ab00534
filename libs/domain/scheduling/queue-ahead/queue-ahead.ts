/**
 * Decides how many of an array's tasks a node has queued ahead, and when they are recalled.
 *
 * A queue skips the line: the room that a task frees goes to its job's next task, and is offered to nobody else. So
 * there is one only while it is that job's `Turn`. That is asked again after every short task that ends there, and
 * whenever other work arrives or the shares change.
 *
 * A queue is as long as what its node has just got through in a moment. So it starts small, is short for slower tasks,
 * and holds little that another node could have taken. One task that is slow, fails or is given back starts it afresh.
 */
import type { LedgerEvent } from '#contracts';
import {
  holdsRoom,
  isClosing,
  isSuccess,
  isUntried,
  type Job,
  mayQueueAhead,
  type Node,
  queueOf,
  queueRoomOn,
  takesQueue,
  timeOf,
} from '../../cluster/index.js';
import type { ProposalBatch } from '../batch.js';
import { type Entry, firstTaskOf } from '../queue/entry.js';
import type { SchedulerState } from '../state.js';
import { Turn } from './turn.js';

/** A job has proved short on a node once so many of its tasks in a row have succeeded there, each within this time. */
const PROOF_TASKS = 4;
const SHORT_MS = 100;
/** A queue holds what would take this long, and at most so many tasks for each that runs. */
const QUEUE_MS = 150;
const MAX_DEPTH = 40;
/** A queue is filled up only when this part of it is gone, since each time costs a commit. */
const REFILL_SHARE = 1 / 3;
/** A review ends after this many steps, and is followed by a pause in proportion. */
const REVIEW_STEPS = 5000;
const PAUSED_STEPS_PER_MS = 100;

/** The short tasks of one job that have ended on one node, since the last that was not. */
interface Streak {
  tasks: number;
  /** Of those within `QUEUE_MS` of the latest. */
  readonly endsAtMs: number[];
}

/** An array that has had short tasks. */
interface ShortJob {
  /** By node. */
  readonly streaks: Map<string, Streak>;
  /** The nodes that are to be reviewed. */
  readonly due: Set<string>;
  /** Its latest, which still stands for it once all that waited is queued ahead. */
  entry?: Entry;
}

export class QueueAhead {
  reviewAtMs = Infinity;
  private readonly jobs = new Map<Job, ShortJob>();
  private readonly due = new Set<Job>();
  private isAllDue = false;
  private pausedUntilMs = 0;
  private steps = 0;

  constructor(private readonly state: SchedulerState) {}

  see(event: LedgerEvent): void {
    if (event.type === 'attempt.ended') this.noteEnd(event);
    else if (!event.type.startsWith('attempt.')) this.isAllDue = this.jobs.size > 0;
  }

  /** Only for a plan that has tried all waiting work. */
  propose(batch: ProposalBatch, nowMs: number): void {
    if (nowMs >= this.pausedUntilMs) {
      this.steps = 0;
      if (this.isAllDue) this.markAllDue();
      for (const job of this.due) if (this.review(batch, job, nowMs)) this.due.delete(job);
      this.pausedUntilMs = nowMs + Math.floor(this.steps / PAUSED_STEPS_PER_MS);
    }
    this.reviewAtMs = this.isAllDue || this.due.size > 0 ? this.pausedUntilMs : Infinity;
  }

  private noteEnd(event: LedgerEvent<'attempt.ended'>): void {
    const { jobs, nodes } = this.state.cluster;
    const { node, startedAtMs = 0, endedAtMs = Infinity } = event.data;
    const job = jobs.get(event.data.job);
    if (!job || !mayQueueAhead(job.spec) || !nodes.get(node)?.offer.queuesAhead) return;
    const isShort = isSuccess(event.data) && endedAtMs - startedAtMs <= SHORT_MS;
    if (!isShort && !this.jobs.has(job)) return;
    const short: ShortJob = this.jobs.get(job) ?? { streaks: new Map(), due: new Set() };
    const streak = (isShort && short.streaks.get(node)) || { tasks: 0, endsAtMs: [] };
    this.jobs.set(job, short);
    short.streaks.set(node, streak);
    if (!isShort) return;
    const atMs = timeOf(event);
    streak.tasks++;
    streak.endsAtMs.push(atMs);
    while (Math.abs(atMs - (streak.endsAtMs[0] ?? atMs)) > QUEUE_MS) streak.endsAtMs.shift();
    short.due.add(node);
    this.due.add(job);
  }

  private markAllDue(): void {
    const { jobs, nodes } = this.state.cluster;
    this.isAllDue = false;
    for (const [job, { streaks, due }] of this.jobs) {
      this.steps++;
      if (!jobs.has(job.id)) this.jobs.delete(job);
      if (job.queuedAhead === 0) continue;
      for (const node of streaks.keys()) if (nodes.get(node)?.queuedAhead) due.add(node);
      this.due.add(job);
    }
  }

  /** Gives whether it got through all the job's nodes that are due. */
  private review(batch: ProposalBatch, job: Job, nowMs: number): boolean {
    const { cluster, queue } = this.state;
    const short = this.jobs.get(job);
    if (!short) return true;
    if (this.steps > REVIEW_STEPS) return false;
    const entry = queue.entriesOf(job).find((it) => isUntried(job, firstTaskOf(it))) ?? short.entry;
    if (!entry) return true;
    short.entry = entry;
    const turn = new Turn(this.state, job, entry, nowMs);
    for (const name of short.due) {
      if (this.steps + turn.steps > REVIEW_STEPS + queue.stuck.size || batch.isFull) break;
      short.due.delete(name);
      const [node, streak] = [cluster.nodes.get(name), short.streaks.get(name)];
      if (node && streak) this.reviewOn(batch, { job, entry, turn }, node, streak);
    }
    this.steps += turn.steps;
    return short.due.size === 0;
  }

  private reviewOn(
    batch: ProposalBatch,
    { job, entry, turn }: { job: Job; entry: Entry; turn: Turn },
    node: Node,
    streak: Streak,
  ): void {
    const info = this.state.nodes.all.get(node.name);
    const queue = queueOf(node, job);
    const queued = queue.filter(({ queuedAhead }) => queuedAhead).length;
    const running = queue.filter(holdsRoom).length + batch.tasksOn(entry, node.name);
    const depth = streak.tasks < PROOF_TASKS ? 0 : Math.min(streak.endsAtMs.length, MAX_DEPTH * running);
    if (!info || isClosing(queue) || queued + depth === 0) return;
    if (!takesQueue(node) || !turn.isOn(node, info, running)) {
      if (queued > 0) batch.add(entry, { kind: 'recall', job: job.id, node: node.name });
      return;
    }
    if (entry.gone || depth - queued < depth * REFILL_SHARE) return;
    batch.queueAhead(entry, job, node.name, Math.min(depth - queued, queueRoomOn(node)));
  }
}
