/**
 * Who may be preempted, for whom, and by which rule. The scheduler chooses victims by it, and gcs rechecks them.
 *
 * No cycle is possible, whatever the weights. A task that was preempted preempts in turn only to claim a guarantee, so
 * unless it fails, the other rules serve each task once. What was placed by a guarantee is reclaimed only by a guarantee
 * further down in that project. So each reclaim settles room at some depth of the tree, and unsettles only room above it,
 * which cannot go on for ever either.
 */
import type { PreemptionRule } from '#contracts';
import type { Cluster } from '../cluster.js';
import { type Attempt, graceOf, type Group, holdsRoom, isJob, isPreemptible, type Job } from '../entities.js';
import { amountIn, type Amounts, amountsOfRequest } from '../projects/amounts.js';
import { committedOf, dominantShare, guarantorOf, isCovered } from '../projects/quotas.js';
import { type Account, Assumed, pathOf } from '../projects/shares.js';
import { Line, partingOf, urgencyOf } from '../queue/order.js';
import type { Pending } from '../queue/pending.js';
import { amountsOfHolders, type Holder } from './load.js';
import { successorOf } from '../queue/queue-ahead.js';

/** Standings drift with time alone. One that is all that protects a victim is asked again this often: every five minutes, by default. */
const DRIFT_HALF_LIVES = 1 / 288;

/** What goes whole: a task, a gang, or a group with all that runs in it. */
export interface Victim {
  readonly owner: Job | Group;
  readonly attempts: readonly Attempt[];
  readonly amounts: Amounts;
  /** Of its placement. */
  readonly position: number;
  readonly placedAtMs: number;
  readonly backfilled: boolean;
  /** The project by whose guarantee it was placed. */
  readonly guarantee: string | undefined;
}

/** The attempt, or these members of its gang. */
export function victimOf(attempt: Attempt, attempts: readonly Attempt[] = [attempt]): Victim {
  const { job, position, placedAtMs, backfilled, preemption } = attempt;
  return {
    owner: job,
    attempts,
    amounts: amountsOfHolders(attempts),
    position,
    placedAtMs,
    backfilled: !!backfilled,
    guarantee: preemption?.guarantee,
  };
}

/** Undefined for an attempt that is in a bundle, holds nothing, is on its way out already, or would pass its room on. */
export function victimOfAttempt(attempt: Attempt): Victim | undefined {
  const { job } = attempt;
  const attempts = (job.spec.gang ? [...job.attempts] : [attempt]).filter(({ released }) => !released);
  const isGoing = attempts.some((it) => it.bundle ?? it.preempted ?? it.stopping ?? it.lost);
  return !holdsRoom(attempt) || isGoing || successorOf(attempt) ? undefined : victimOf(attempt, attempts);
}

export function victimOfGroup(group: Group): Victim | undefined {
  if (group.state === 'PENDING' || !group.placed || group.preemptions) return undefined;
  const { position, atMs, preemption } = group.placed;
  const amounts = amountsOfHolders(group.bundles.filter(({ node }) => node));
  const attempts = group.bundles.flatMap((bundle) => [...bundle.attempts]);
  return {
    owner: group,
    attempts,
    amounts,
    position,
    placedAtMs: atMs,
    backfilled: false,
    guarantee: preemption?.guarantee,
  };
}

export function holdersOf({ owner, attempts }: Victim): readonly Holder[] {
  return isJob(owner) ? attempts : owner.bundles.filter(({ node }) => node);
}

/** From a preemption until the job's tasks are killed. A warning counts for no more than a grace period may. */
export function noticeMsOf({ rules }: Cluster, job: Job): number {
  return Math.min(job.spec.warning?.beforeMs ?? 0, rules.maxGraceMs) + graceOf(rules, job);
}

export function wasPreempted(owner: Job | Group, task: number): boolean {
  return isJob(owner) ? !!owner.tasks.historyOf(task).wasPreempted : !!owner.preempted;
}

/** Why a victim stays. */
export type Protection = 'at-most-once' | 'guaranteed' | 'no-rule' | 'min-run-time';

const PROTECTIONS = new Set<string>(['at-most-once', 'guaranteed', 'no-rule', 'min-run-time']);

export function isRule(verdict: PreemptionRule | Protection): verdict is PreemptionRule {
  return !PROTECTIONS.has(verdict);
}

export interface Beneficiary {
  readonly pending: Pending;
  /** 0 for a gang or group. */
  readonly task: number;
  /** What it will hold. */
  readonly need: Amounts;
}

/**
 * Judges victims one after another: each by what its side holds without those that were taken before it. The
 * beneficiary's side is judged as it stands, so sparing a victim never voids the rule of another.
 */
export class PreemptionRules {
  /** The project whose guarantee covers the beneficiary. */
  readonly guarantor: Account | undefined;
  /** Less what the victims so far hold. */
  readonly taken: Assumed;
  /** The earliest time at which a victim that was refused may be allowed, though nothing happens. */
  changeAtMs = Infinity;
  private readonly path: readonly Account[];

  /** A scheduler gives its `line`, which assumes what it has proposed before. */
  constructor(
    private readonly cluster: Cluster,
    private readonly beneficiary: Beneficiary,
    private readonly nowMs: number,
    private readonly line = new Line(cluster, nowMs),
  ) {
    const { account } = beneficiary.pending.owner;
    this.guarantor = guarantorOf(account, beneficiary.need, line.assumed);
    this.taken = new Assumed(line.assumed);
    this.path = pathOf(account);
  }

  take(victim: Victim): void {
    this.taken.add(victim.owner.account, victim.amounts, -1);
  }

  spare(victim: Victim): void {
    this.taken.add(victim.owner.account, victim.amounts);
  }

  /** `min-run-time` is given only for a victim that has no other protection. */
  judge(victim: Victim): PreemptionRule | Protection {
    if (victim.attempts.some(({ job }) => job.spec.atMostOnce)) return 'at-most-once';
    const rule = this.ruleOver(
      victim.owner,
      victim.backfilled && this.beneficiary.pending.position < victim.position,
    );
    if (!rule) return 'no-rule';
    if (this.isGuaranteed(victim)) return 'guaranteed';
    const allowedAtMs = victim.placedAtMs + this.cluster.rules.minRunMs;
    if (this.nowMs >= allowedAtMs) return rule;
    this.changeAtMs = Math.min(this.changeAtMs, allowedAtMs);
    return 'min-run-time';
  }

  /** The rule that reaches the owner's tasks, whatever may protect them. A filler took reserved room while the beneficiary waited. */
  ruleOver(owner: Job | Group, isFiller = false): PreemptionRule | undefined {
    const { pending, task } = this.beneficiary;
    if (owner === pending.owner) return undefined;
    if (this.guarantor && !pathOf(owner.account).includes(this.guarantor)) return 'guarantee';
    if (!isJob(owner) || !isPreemptible(owner) || wasPreempted(pending.owner, task)) return undefined;
    const { project, spec, account } = owner;
    const lead =
      project === pending.owner.project
        ? pending.priority - spec.priority
        : urgencyOf(this.cluster, pending.owner.project, pending.priority) -
          urgencyOf(this.cluster, project, spec.priority);
    if (lead !== 0) return lead > 0 ? 'priority' : undefined;
    if (this.isAboveShare(account)) return 'share';
    return isFiller ? 'backfill' : undefined;
  }

  /** False if none of the job's tasks can be a victim. It spares a scheduler the look at each. */
  mayReach(job: Job): boolean {
    if (job.spec.atMostOnce || !this.ruleOver(job, true)) return false;
    const least = amountsOfRequest({ demands: [job.spec.demand] });
    const isWithin = (account: Account): boolean =>
      !this.path.includes(account) &&
      isCovered(account, least, 0, this.taken) &&
      [...account.guarantee].every(([resource, most]) => committedOf(account, resource, this.taken) <= most);
    return job.revision !== undefined || !pathOf(job.account).some(isWithin);
  }

  /** A guarantee that is over the beneficiary too does not protect from it. */
  private isGuaranteed({ owner, amounts, guarantee, position }: Victim): boolean {
    const { projects } = this.cluster.shares;
    return pathOf(owner.account).some((account) => {
      if (account.guarantee.size === 0 || this.path.includes(account)) return false;
      const wasClaimed = account.name === guarantee && (projects.get(guarantee)?.position ?? 0) < position;
      return wasClaimed || isCovered(account, amounts, 0, this.taken);
    });
  }

  /** By the line, and by what both sides hold. Work that is preemptible itself must still hold less once it is placed. */
  private isAboveShare(account: Account): boolean {
    const { pending, need } = this.beneficiary;
    if (account === pending.owner.account) return false;
    const [mine, theirs] = partingOf(pending.owner.account, account);
    const { shares } = this.cluster;
    const extra = isPreemptible(pending.owner) ? need : undefined;
    const ours = dominantShare(
      shares,
      (resource) => committedOf(mine, resource, this.line.assumed) + amountIn(extra, resource),
    );
    const above = dominantShare(shares, (resource) => committedOf(theirs, resource, this.taken));
    if (ours * theirs.weight >= above * mine.weight) return false;
    if (this.line.compareAccounts(mine, theirs) < 0) return true;
    this.changeAtMs = Math.min(this.changeAtMs, this.nowMs + Math.ceil(shares.halfLifeMs * DRIFT_HALF_LIVES));
    return false;
  }
}
