/**
 * Who holds what, and has used what lately: a tree of accounts.
 *
 * Under a project are its subprojects and one account for its own work, and under that one are its owners. Whatever
 * is charged to an owner is charged to every account above. Past use is the sum of what was held over time, and fades
 * by half in each half-life. It is brought up to date only when the account changes, so time passing costs nothing.
 * An account exists while it has live work, and until its use has faded away.
 */
import type { Project } from '#contracts';
import type { Attempt } from '../entities.js';
import { addAmounts, type Amounts, amountsOfQuota } from './amounts.js';
import { type AppliedProject, ProjectTree } from './tree.js';

/** After this many half-lives, a thousandth of the use is left. */
const FORGOTTEN_HALF_LIVES = 10;

export interface Account {
  readonly kind: 'project' | 'own' | 'owner';
  readonly project: string;
  /** Of the owner, or else of the project. */
  readonly name: string;
  parent: Account | undefined;
  readonly children: Set<Account>;
  /** Of its first work. It settles a tie. */
  position: number;
  weight: number;
  guarantee: Amounts;
  limit: Amounts;
  /** How many live jobs and groups an owner has. */
  works: number;
  /** An owner's live attempts. */
  readonly attempts: Set<Attempt>;
  readonly held: Map<string, number>;
  /** The part of that which victims of a preemption hold. */
  readonly leaving: Map<string, number>;
  /** For work that has preempted other work, and is not placed yet. */
  readonly kept: Map<string, number>;
  /** Amounts times milliseconds, as of `fadedAtMs`. */
  recent: Map<string, number>;
  fadedAtMs: number;
}

const SUMS = ['held', 'leaving', 'kept'] as const;
const NONE: Amounts = new Map();

/** What a snapshot keeps of an account. The rest follows from the work. */
interface AccountRecord extends Pick<Account, 'kind' | 'project' | 'name' | 'position' | 'fadedAtMs'> {
  readonly recent: [string, number][];
  readonly idleSinceMs: number | undefined;
}

/** From the top down to the account itself. */
export function pathOf(account: Account): Account[] {
  const path = [];
  for (let at: Account | undefined = account; at; at = at.parent) path.push(at);
  return path.reverse();
}

/** What accounts would hold beyond what the ledger shows, or less, if some placements and preemptions were made. */
export class Assumed {
  private readonly changes = new Map<Account, Map<string, number>>();

  /** On top of `base`, which must not change meanwhile. */
  constructor(private readonly base?: Assumed) {}

  add(owner: Account, amounts: Amounts, times = 1): void {
    for (let at: Account | undefined = owner; at; at = at.parent)
      this.changes.set(at, addAmounts(this.changes.get(at) ?? new Map(this.base?.of(at)), amounts, times));
  }

  of(account: Account): Amounts | undefined {
    return this.changes.get(account) ?? this.base?.of(account);
  }
}

const keyOf = (kind: Account['kind'], project: string, name: string): string => `${kind} ${project} ${name}`;

export class Shares {
  /** The time of the latest event. */
  clockMs = 0;
  /** Of the living nodes. */
  readonly capacity = new Map<string, number>();
  readonly projects = new Map<string, AppliedProject>();
  readonly tree = new ProjectTree(this.projects);
  /** The names of the projects that have a guarantee. */
  readonly guaranteed = new Set<string>();
  private readonly accounts = new Map<string, Account>();
  /** Owners without live work, and since when, the earliest first. */
  private readonly idle = new Map<Account, number>();

  constructor(public halfLifeMs: number) {}

  /** Absent for a project that has had no work lately. */
  accountOf(project: string): Account | undefined {
    return this.accounts.get(keyOf('project', project, project));
  }

  all(): Iterable<Account> {
    return this.accounts.values();
  }

  /** The owner has one more live job or group. */
  open(project: string, owner: string, position: number): Account {
    const account = this.ensure('owner', project, owner, position);
    account.works++;
    this.idle.delete(account);
    return account;
  }

  close(account: Account): void {
    if (--account.works === 0) this.idle.set(account, this.clockMs);
    for (const [oldest, sinceMs] of this.idle) {
      if (this.clockMs - sinceMs < FORGOTTEN_HALF_LIVES * this.halfLifeMs) break;
      this.idle.delete(oldest);
      this.remove(oldest);
    }
  }

  charge(owner: Account, sum: (typeof SUMS)[number], amounts: Amounts, sign: 1 | -1): void {
    for (let at: Account | undefined = owner; at; at = at.parent) {
      if (sum === 'held') this.fade(at);
      addAmounts(at[sum], amounts, sign);
    }
  }

  /** The account's faded use of a resource by this time, as an amount times milliseconds. */
  recentOf({ recent, held, fadedAtMs }: Account, resource: string, nowMs: number): number {
    const meanLifeMs = this.halfLifeMs / Math.LN2;
    const faded = -Math.expm1(Math.min(0, fadedAtMs - nowMs) / meanLifeMs);
    return (recent.get(resource) ?? 0) * (1 - faded) + (held.get(resource) ?? 0) * meanLifeMs * faded;
  }

  /** The amount that, held all along, would have given the account's recent use. */
  meanUseOf(account: Account, resource: string, nowMs: number): number {
    return (this.recentOf(account, resource, nowMs) * Math.LN2) / this.halfLifeMs;
  }

  /** Without `project`, the name is as if it had never been applied. */
  define(name: string, project: AppliedProject | undefined): void {
    const before = this.projects.get(name);
    if (project) this.projects.set(name, project);
    else this.projects.delete(name);
    if (amountsOfQuota(project?.guarantee).size > 0) this.guaranteed.add(name);
    else this.guaranteed.delete(name);
    const account = this.accountOf(name);
    if (!account) return;
    const isMoved = before?.parent !== project?.parent;
    if (isMoved) this.move(account, project?.parent);
    // Only owners' limits are passed down.
    const isPassedDown =
      isMoved || JSON.stringify(before?.ownerLimit) !== JSON.stringify(project?.ownerLimit);
    const changed = [account];
    for (const at of changed) {
      this.configure(at);
      if (isPassedDown) for (const child of at.children) changed.push(child);
    }
  }

  /** The idle ones last, in their order. */
  *records(): Generator<AccountRecord> {
    const busy = [...this.accounts.values()].filter((account) => !this.idle.has(account));
    busy.sort((a, b) => (keyOf(a.kind, a.project, a.name) < keyOf(b.kind, b.project, b.name) ? -1 : 1));
    for (const account of [...busy, ...this.idle.keys()]) {
      const { kind, project, name, position, fadedAtMs, recent } = account;
      yield {
        kind,
        project,
        name,
        position,
        fadedAtMs,
        recent: [...recent],
        idleSinceMs: this.idle.get(account),
      };
    }
  }

  restore({ kind, project, name, position, fadedAtMs, recent, idleSinceMs }: AccountRecord): void {
    const account = this.ensure(kind, project, name, position);
    Object.assign(account, { position, fadedAtMs, recent: new Map(recent) });
    if (idleSinceMs !== undefined) this.idle.set(account, idleSinceMs);
  }

  private ensure(kind: Account['kind'], project: string, name: string, position: number): Account {
    const key = keyOf(kind, project, name);
    const known = this.accounts.get(key);
    if (known) return known;
    const above = kind === 'project' ? this.projects.get(project)?.parent : project;
    const parent =
      above === undefined
        ? undefined
        : this.ensure(kind === 'owner' ? 'own' : 'project', above, above, position);
    const account: Account = {
      kind,
      project,
      name,
      parent,
      children: new Set(),
      position,
      weight: 1,
      guarantee: NONE,
      limit: NONE,
      works: 0,
      attempts: new Set(),
      held: new Map(),
      leaving: new Map(),
      kept: new Map(),
      recent: new Map(),
      fadedAtMs: this.clockMs,
    };
    this.configure(account);
    parent?.children.add(account);
    this.accounts.set(key, account);
    return account;
  }

  private configure(account: Account): void {
    if (account.kind === 'owner') account.limit = this.tree.ownerLimitOf(account.project);
    if (account.kind !== 'project') return;
    const project: Partial<Project> = this.projects.get(account.project) ?? {};
    account.weight = project.weight ?? 1;
    account.guarantee = amountsOfQuota(project.guarantee);
    account.limit = amountsOfQuota(project.limit);
  }

  private remove(account: Account): void {
    const { kind, project, name, parent } = account;
    this.accounts.delete(keyOf(kind, project, name));
    parent?.children.delete(account);
    if (parent?.children.size === 0) this.remove(parent);
  }

  private fade(account: Account): void {
    const { recent, held, fadedAtMs } = account;
    if (fadedAtMs === this.clockMs) return;
    for (const resource of held.keys()) if (!recent.has(resource)) recent.set(resource, 0);
    for (const resource of recent.keys())
      recent.set(resource, this.recentOf(account, resource, this.clockMs));
    account.fadedAtMs = this.clockMs;
  }

  /** A project takes what it holds and what it has used with it. */
  private move(account: Account, to: string | undefined): void {
    const from = account.parent;
    const carry = (sign: 1 | -1): void => {
      for (const above of pathOf(account).slice(0, -1)) {
        this.fade(above);
        for (const sum of [...SUMS, 'recent'] as const) addAmounts(above[sum], account[sum], sign);
      }
    };
    this.fade(account);
    carry(-1);
    from?.children.delete(account);
    account.parent = to === undefined ? undefined : this.ensure('project', to, to, account.position);
    account.parent?.children.add(account);
    carry(1);
    if (from?.children.size === 0) this.remove(from);
  }
}
