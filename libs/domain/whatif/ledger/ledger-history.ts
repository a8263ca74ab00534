import {
  counted,
  NODE_TYPE_LABEL,
  own,
  type EventData,
  type EventType,
  type Fact,
  type LedgerEvent,
} from '#contracts';
import { timeOf } from '../../cluster/index.js';
import { checkTaskCount, countTasks, MAX_TASKS } from '../history.js';
import type { History, PastChange, PastGroup, PastJob, Period } from '../history.js';
import { cutToPeriod } from '../period.js';
import { estimateRuns } from './estimates.js';
import { PastNodes } from './past-nodes.js';
import { PastTasks } from './past-tasks.js';

/** What people and the autoscaler did to the cluster. What gcs made of it, the replay works out again. */
const CLUSTER_CHANGES = new Set<EventType>([
  'rules.changed',
  'project.applied',
  'nodetype.applied',
  'deviceclass.applied',
  'slice.applied',
  'node.draining',
  'node.maintenance',
  'node.undrained',
]);
const JOB_CHANGES = new Set<EventType>(['job.held', 'job.released', 'job.updated']);
/** After these, work may fit that did not before. */
const FREEING = new Set<EventType>(['attempt.released', 'attempt.ended', 'node.registered', 'bundle.placed']);

/** Makes a history of a ledger's events as they stream by. It keeps only the work that the period touches. */
export class LedgerHistory {
  private readonly sinceMs: number;
  private readonly untilMs: number;
  private readonly nodes = new PastNodes();
  /** In order of submission. */
  private readonly jobs = new Map<string, PastJob>();
  private readonly groups = new Set<PastGroup>();
  private readonly changes: PastChange[] = [];
  private readonly liveJobs = new Map<string, PastTasks>();
  /** By name. */
  private readonly liveGroups = new Map<string, PastGroup>();
  /** By node, and under '' for any. */
  private readonly freedAtMs = new Map<string, number>();
  private position = 0;
  private nowMs = 0;
  /** Of the jobs that were submitted in the period. */
  private tasks = 0;

  constructor(private readonly period: Period = {}) {
    this.sinceMs = period.sinceMs ?? -Infinity;
    this.untilMs = period.untilMs ?? Infinity;
  }

  /** Takes every event, from the first. */
  see(event: LedgerEvent): void {
    const { type, data } = event;
    if (event.position !== ++this.position)
      throw new Error(`the event at position ${this.position} is missing`);
    if (this.tasks > MAX_TASKS) return;
    this.nowMs = timeOf(event);
    this.nodes.see(event, this.nowMs);
    if (CLUSTER_CHANGES.has(type) || (type === 'object.deleted' && data.project === undefined))
      this.keep(event);
    else if (type === 'job.submitted') this.submit(data);
    else if ('job' in data && data.job !== undefined) this.seeJob(event, data.job);
    else if (type.startsWith('group.')) this.seeGroup(event);
    if (FREEING.has(type) && 'node' in data) this.freedAtMs.set(data.node, this.nowMs).set('', this.nowMs);
  }

  /** What still runs has run until `nowMs`, by default the time of the last event. */
  finish(nowMs = this.nowMs): History {
    checkTaskCount(this.tasks);
    for (const live of this.liveJobs.values()) live.close(Math.max(nowMs, this.nowMs));
    const jobs = [...this.jobs.values()];
    estimateRuns(jobs);
    const changes = this.changes
      .filter(({ fact: { data } }) => !('job' in data) || this.jobs.has(data.job ?? ''))
      .sort((a, b) => a.atMs - b.atMs);
    const whole = {
      jobs,
      groups: [...this.groups],
      nodes: this.nodes.stays,
      changes,
      skipped: [],
      notes: [],
    };
    const history = cutToPeriod(whole, this.period);
    return { ...history, notes: notesOn(history) };
  }

  private keep({ type, data }: Fact): void {
    this.changes.push({ atMs: this.nowMs, fact: { type, data } as Fact });
  }

  private submit(data: EventData<'job.submitted'>): void {
    if (this.nowMs >= this.untilMs) return;
    const { group } = data.spec;
    const live = new PastTasks(data, this.nowMs, group && this.liveGroups.get(group)?.id);
    this.liveJobs.set(data.job, live);
    this.jobs.set(data.job, live.job);
    if (this.nowMs >= this.sinceMs) this.tasks += countTasks(live.job);
  }

  private seeJob(event: LedgerEvent, id: string): void {
    const { type, data } = event;
    const { nowMs } = this;
    const live = this.liveJobs.get(id);
    if (!live) return;
    if (type === 'attempt.placed')
      return live.place(data, nowMs, this.freedAtMs.get(live.job.spec.gang ? '' : data.node) ?? 0);
    live.see(event, nowMs);
    if (JOB_CHANGES.has(type)) this.keep(event);
    if (type === 'job.cancelling' || type === 'task.cancelling') {
      // What follows from other tasks' outcomes does so again in the replay, unless those came before the period.
      const follows = data.reason === 'dependency' || data.reason === 'max-failures';
      if (!follows || nowMs < this.sinceMs || nowMs === live.job.submitMs) this.keep(event);
    }
    if (type !== 'job.ended') return;
    this.liveJobs.delete(id);
    if (nowMs < this.sinceMs) this.jobs.delete(id);
    else live.close(nowMs);
  }

  private seeGroup({ type, data }: LedgerEvent): void {
    const { nowMs } = this;
    if (type === 'group.created' && nowMs < this.untilMs) {
      const { group: name, ...asked } = data;
      const group = { ...asked, submitMs: nowMs };
      this.liveGroups.set(name, group);
      this.groups.add(group);
    }
    const group = 'group' in data ? this.liveGroups.get(data.group ?? '') : undefined;
    if (!group) return;
    if (type === 'group.placed') {
      group.startMs ??= nowMs;
      group.lastStartMs ??= nowMs;
    }
    if (type === 'group.yielded' || type === 'group.preempted') group.lastStartMs = undefined;
    if (type !== 'group.removed') return;
    this.liveGroups.delete(data.group);
    if (nowMs < this.sinceMs) this.groups.delete(group);
    else if (group.lastStartMs !== undefined) group.heldMs = nowMs - group.lastStartMs;
    else this.keep({ type, data: { ...data, group: group.id } });
  }
}

function notesOn({ nodes, jobs }: History): string[] {
  const launched = new Set(
    nodes.flatMap(({ name, offer }) => (own(offer.labels, NODE_TYPE_LABEL) ? name : [])),
  );
  const notes = [];
  if (launched.size > 0)
    notes.push(
      `The autoscaler is not replayed: the ${counted(launched.size, 'node')} that it launched came and went as in the ledger, whatever the demand.`,
    );
  if (jobs.some(({ task, tasks, spec }) => task.doubt === 'estimate' && (tasks?.size ?? 0) < spec.tasks))
    notes.push(
      "A task that never ran is given the mean run time of its job's tasks, or else of its owner's.",
    );
  return notes;
}
