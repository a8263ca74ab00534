import { type Cluster, demandOfTask, type Group, type Job, waitingTasks } from '../../cluster/index.js';
import { askOfGroup, askOfJob } from './ask.js';
import type { Parting, Queue } from './queue.js';
import type { Work } from './work.js';

/** The tasks that were never placed, if they belong to this work. */
export function freshTasks(job: Job, { lane }: Work): number {
  const isEscalated = lane.ask.demands[0]?.memoryBytes !== job.spec.demand.memoryBytes;
  return isEscalated ? 0 : job.spec.tasks - job.nextTask;
}

/** Keeps the queue equal to what the ledger shows waiting. */
export class Waiting {
  readonly rescheduling = new Set<Group>();
  private readonly works = new Map<Job | Group, Work[]>();
  private readonly changedGroups = new Map<Group, number>();

  constructor(
    private readonly cluster: Cluster,
    private readonly queue: Queue,
    nowMs: number,
  ) {
    // The ledger's state does not say when work was requeued, so such work waits as if from now.
    for (const group of cluster.groups.values())
      this.groupChanged(group, group.state === 'PENDING' ? group.createdAtMs : nowMs);
    for (const job of cluster.jobs.values()) {
      this.submitted(job, job.nextTask > 0 ? nowMs : job.submittedAtMs);
      for (const task of job.requeued) this.requeued(job, task, nowMs);
    }
  }

  of(owner: Job | Group): readonly Work[] {
    return this.works.get(owner) ?? [];
  }

  submitted(job: Job, atMs: number): void {
    const { gang, tasks } = job.spec;
    const waits = gang ? waitingTasks(job) === tasks : job.nextTask < tasks;
    if (waits) this.add(job, gang ? demandOfTask(job, 0) : job.spec.demand, atMs);
  }

  requeued(job: Job, task: number, atMs: number): void {
    const work = this.holding(job, task) ?? this.add(job, demandOfTask(job, task), atMs);
    (work.requeued ??= new Set()).add(task);
  }

  placed(job: Job, task: number, atMs: number): void {
    const work = this.holding(job, task);
    if (!work) return;
    work.lane.servedAtMs = atMs;
    work.refusals = 0;
    work.requeued?.delete(task);
    if (!job.spec.gang && (work.requeued?.size || freshTasks(job, work) > 0)) return;
    this.queue.remove(work, 'placed');
    const others = this.of(job).filter((other) => other !== work);
    if (others.length > 0) this.works.set(job, others);
    else this.works.delete(job);
  }

  drop(owner: Job | Group, parting: Parting): void {
    for (const work of this.of(owner)) this.queue.remove(work, parting);
    this.works.delete(owner);
  }

  /** A group changes by runs of events, so it is read once, in `refresh`. */
  groupChanged(group: Group, atMs: number): void {
    this.changedGroups.set(group, atMs);
  }

  refresh(): void {
    for (const [group, atMs] of this.changedGroups) {
      const state = this.cluster.groups.get(group.name) === group ? group.state : 'REMOVED';
      for (const { lane } of state === 'CREATED' ? this.of(group) : []) lane.servedAtMs = atMs;
      this.drop(group, state === 'CREATED' ? 'placed' : 'cancelled');
      if (state === 'RESCHEDULING') this.rescheduling.add(group);
      else this.rescheduling.delete(group);
      if (state !== 'REMOVED' && group.bundles.some(({ node }) => !node))
        this.works.set(group, [this.queue.add(group, askOfGroup(group), atMs)]);
    }
    this.changedGroups.clear();
  }

  private holding(job: Job, task: number): Work | undefined {
    const { memoryBytes } = demandOfTask(job, task);
    return this.works.get(job)?.find(({ lane }) => lane.ask.demands[0]?.memoryBytes === memoryBytes);
  }

  private add(job: Job, demand: Job['spec']['demand'], atMs: number): Work {
    const work = this.queue.add(job, askOfJob(job, demand), atMs);
    this.works.set(job, this.of(job).concat(work));
    return work;
  }
}
