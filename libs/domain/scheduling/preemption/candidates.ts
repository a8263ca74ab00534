// What might be preempted.
import {
  type Account,
  amountIn,
  type Attempt,
  type Cluster,
  dominantShare,
  type Group,
  type Holder,
  holdersOf,
  holdsRoom,
  isJob,
  isPreemptible,
  type Job,
  type Node,
  noticeMsOf,
  SLOW_REPORT_MS,
  successorOf,
  urgencyOf,
  type Victim,
  victimOf,
  victimOfAttempt,
  victimOfGroup,
} from '../../cluster/index.js';
import { type Cost, NO_COST } from './cost.js';

export interface Candidate extends Victim {
  readonly holders: ReadonlyMap<Node, readonly Holder[]>;
  /** Any one of them. */
  readonly holder: Holder | undefined;
  /** It is on its way out for another reason. It costs nothing, but can only be waited for. */
  readonly isStopping: boolean;
  /** By when it would be gone. */
  readonly goneAtMs: number;
  readonly cost: Cost;
}

/** As one review finds them. */
export class Candidates {
  /** When an attempt that is waited for will have taken too long. */
  retryAtMs = Infinity;
  steps = 0;
  private readonly known = new Map<Attempt | Job | Group, Candidate | undefined>();
  private readonly byNode = new Map<Node, Candidate[]>();
  private alike: Job[][] | undefined;
  private stopping: Set<Node> | undefined;

  /** `busy` are the groups that the plan has already placed, or placed work in, which gcs will see differently. */
  constructor(
    private readonly cluster: Cluster,
    private readonly nowMs: number,
    private readonly busy: ReadonlySet<string>,
  ) {}

  /** The preemptible jobs that run, by owner and priority: those that the rules cannot tell apart. The youngest are first. */
  get preemptible(): readonly (readonly Job[])[] {
    if (this.alike) return this.alike;
    const byAccount = new Map<Account, Map<number, Job[]>>();
    this.alike = [];
    for (const job of [...this.cluster.preemptible].reverse()) {
      const byPriority = byAccount.get(job.account) ?? new Map<number, Job[]>();
      const jobs = byPriority.get(job.spec.priority) ?? [];
      byAccount.set(job.account, byPriority.set(job.spec.priority, jobs));
      if (jobs.push(job) === 1) this.alike.push(jobs);
    }
    this.steps += this.cluster.preemptible.size / 10;
    return this.alike;
  }

  get nodesWithStopping(): ReadonlySet<Node> {
    if (this.stopping) return this.stopping;
    this.stopping = new Set();
    for (const attempt of this.cluster.attempts.values())
      if (this.isAwaited(attempt)) this.stopping.add(attempt.node);
    this.steps += this.cluster.attempts.size / 50;
    return this.stopping;
  }

  /** The youngest are first, until the caller sorts them. */
  on(node: Node): Candidate[] {
    const known = this.byNode.get(node);
    if (known) return known;
    const all = new Set<Candidate | undefined>();
    for (const attempt of node.attempts) if (holdsRoom(attempt)) all.add(this.ofAttempt(attempt));
    for (const { group } of node.bundles)
      if (!this.busy.has(group.name)) all.add(this.once(group, () => victimOfGroup(group)));
    const candidates = [...all].flatMap((candidate) => candidate ?? []).reverse();
    this.byNode.set(node, candidates);
    this.steps += node.attempts.size;
    return candidates;
  }

  /** Only one that will be gone soon is worth waiting for. */
  private isAwaited(attempt: Attempt): boolean {
    const { stopping, preempted, bundle } = attempt;
    return (
      !!stopping &&
      !preempted &&
      holdsRoom(attempt) &&
      !successorOf(attempt) &&
      !bundle &&
      Math.abs(stopping.killAtMs - this.nowMs) < SLOW_REPORT_MS
    );
  }

  private ofAttempt(attempt: Attempt): Candidate | undefined {
    const { job, stopping } = attempt;
    if (!stopping || !this.isAwaited(attempt))
      return this.once(job.spec.gang ? job : attempt, () => victimOfAttempt(attempt));
    this.retryAtMs = Math.min(this.retryAtMs, stopping.killAtMs + SLOW_REPORT_MS);
    const holders = new Map([[attempt.node, [attempt]]]);
    return {
      ...victimOf(attempt),
      holders,
      holder: attempt,
      isStopping: true,
      goneAtMs: stopping.killAtMs,
      cost: NO_COST,
    };
  }

  private once(key: Attempt | Job | Group, find: () => Victim | undefined): Candidate | undefined {
    if (!this.known.has(key)) {
      const victim = find();
      this.known.set(key, victim && this.candidateOf(victim));
    }
    return this.known.get(key);
  }

  private candidateOf(victim: Victim): Candidate {
    const { cluster, nowMs } = this;
    const { owner, attempts, amounts, placedAtMs } = victim;
    const all = holdersOf(victim);
    const holders = new Map<Node, Holder[]>();
    for (const holder of all)
      if (holder.node && !holders.get(holder.node)?.push(holder)) holders.set(holder.node, [holder]);
    const tasks = Math.max(all.length, attempts.length);
    const { priority } = isJob(owner) ? owner.spec : owner;
    const cost = {
      firmTasks: isPreemptible(owner) ? 0 : tasks,
      tasks,
      urgency: urgencyOf(cluster, owner.project, priority),
      account: owner.account,
      priority,
      workLost:
        dominantShare(cluster.shares, (resource) => amountIn(amounts, resource)) * (nowMs - placedAtMs),
    };
    const noticeMs = attempts.reduce((most, { job }) => Math.max(most, noticeMsOf(cluster, job)), 0);
    return { ...victim, holders, holder: all[0], isStopping: false, goneAtMs: nowMs + noticeMs, cost };
  }
}
