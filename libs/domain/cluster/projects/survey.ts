/**
 * A copy of the tree of shares, with the demand and the entitlement of each account.
 *
 * That takes a walk over all jobs and attempts, so it is made in steps, between which the cluster may move on. The
 * tree is therefore built from the projects as they were at the start, and every sum is added up from the owners.
 */
import type { Project } from '#contracts';
import type { Cluster } from '../cluster.js';
import { type Group, isJob, type Job } from '../entities.js';
import { groupNameOf, pendingOf } from '../queue/pending.js';
import { gateOf } from '../queue/policy.js';
import {
  addAmounts,
  amountIn,
  type Amounts,
  amountsOf,
  amountsOfGuarantee,
  amountsOfQuota,
  amountsOfRequest,
  amountsOfType,
  modelOf,
} from './amounts.js';
import { type Sharer, divide } from './entitlement.js';
import { excessOf } from './quotas.js';
import type { Account } from './shares.js';
import { ProjectTree } from './tree.js';

/** So that one row always fits a page. */
const MAX_RESOURCES = 128;
const NONE: Amounts = new Map();

export interface Share extends Sharer {
  readonly kind: Account['kind'];
  /** Of the owner, or else of the project. */
  readonly name: string;
  readonly parent: Share | undefined;
  readonly children: Share[];
  readonly demands: Map<string, number>[];
  readonly held: Map<string, number>;
  /** As an average amount. */
  readonly recent: Map<string, number>;
  readonly waiting: Map<string, number>;
  waitingTasks: number;
}

export function emptyShare(
  kind: Share['kind'],
  name: string,
  parent?: Share,
  terms: Partial<Sharer> = {},
): Share {
  const { weight = 1, guarantee = NONE, limit = NONE } = terms;
  return {
    kind,
    name,
    parent,
    weight,
    guarantee,
    limit,
    children: [],
    demands: [],
    entitled: new Map(),
    held: new Map(),
    recent: new Map(),
    waiting: new Map(),
    waitingTasks: 0,
  };
}

/** A project's own work comes first, and then the projects under it by name. */
function compareShares(a: Share, b: Share): number {
  return Number(b.kind === 'own') - Number(a.kind === 'own') || (a.name < b.name ? -1 : 1);
}

export class ShareSurvey {
  /** Stands for the cluster. */
  readonly top = emptyShare('project', '');
  readonly projects = new Map<string, Share>();
  readonly tree: ProjectTree;
  readonly capacity: Amounts;
  readonly halfLifeMs: number;
  /** Those that nodes or node types have. Any other name is only what somebody typed. */
  private readonly resources: ReadonlySet<string>;
  private readonly models: readonly string[];
  private readonly owners = new Map<Account, Share>();

  constructor(
    private readonly cluster: Cluster,
    private readonly nowMs: number,
  ) {
    const { shares, nodeTypes } = cluster;
    const ofTypes = [...nodeTypes.values()].flatMap((type) => [...amountsOfType(type).keys()]);
    const offered = new Set(['cpu', 'memory', 'gpu', ...shares.capacity.keys(), ...ofTypes]);
    this.resources = new Set([...offered].slice(0, MAX_RESOURCES));
    this.models = [...this.resources].filter((resource) => modelOf(resource) !== undefined);
    this.capacity = this.known(shares.capacity);
    this.halfLifeMs = shares.halfLifeMs;
    this.tree = new ProjectTree(new Map(shares.projects));
  }

  /** Once these are done, the survey is whole. */
  *steps(): Generator<void, void, void> {
    const { shares, jobs, groups, attempts } = this.cluster;
    const [accounts, live, running] = [
      [...shares.all()],
      [...jobs.values(), ...groups.values()],
      [...attempts.values()],
    ];
    for (const { name } of this.tree.all()) yield void this.projectNamed(name);
    for (const account of accounts) if (account.kind === 'owner') yield this.addOwner(account);
    for (const { job, placed, bundle, released } of running)
      if (!bundle && !released) yield this.addDemand(job, amountsOf(placed.resources, placed.devices));
    for (const work of live) yield this.addWork(work);
    yield* this.addUp(this.top);
    yield* divide(this.top, this.capacity);
  }

  private known(amounts: Amounts): Amounts {
    const isKnown = (resource: string): boolean => this.resources.has(resource);
    return [...amounts.keys()].every(isKnown)
      ? new Map(amounts)
      : new Map([...amounts].filter(([it]) => isKnown(it)));
  }

  private projectNamed(name: string): Share {
    const known = this.projects.get(name);
    if (known) return known;
    const { parent: above, weight, guarantee, limit }: Partial<Project> = this.tree.get(name) ?? {};
    const parent = above === undefined ? this.top : this.projectNamed(above);
    const terms = { weight, guarantee: amountsOfGuarantee(guarantee), limit: amountsOfQuota(limit) };
    const share = emptyShare('project', name, parent, terms);
    parent.children.push(share);
    this.projects.set(name, share);
    return share;
  }

  private addOwner(account: Account): void {
    const { shares } = this.cluster;
    const project = this.projectNamed(account.project);
    if (project.children[0]?.kind !== 'own')
      project.children.unshift(emptyShare('own', project.name, project));
    const [own] = project.children;
    const owner = emptyShare('owner', account.name, own, { limit: account.limit });
    own?.children.push(owner);
    this.owners.set(account, owner);
    addAmounts(owner.held, this.known(account.held));
    for (const resource of this.known(new Map([...account.recent, ...account.held])).keys())
      owner.recent.set(resource, shares.meanUseOf(account, resource, this.nowMs));
  }

  private addWork(work: Job | Group): void {
    const owner = this.owners.get(work.account);
    if (!owner) return;
    if (!isJob(work))
      for (const { node, demand, devices } of work.bundles)
        if (node) this.addDemand(work, amountsOf(demand, devices));
    for (const pending of pendingOf(this.cluster, work)) {
      if (groupNameOf(pending) !== undefined || gateOf(this.cluster, pending) !== undefined) continue;
      const { request, count } = pending;
      const asked = amountsOfRequest(request);
      const need = this.withModel(asked);
      addAmounts(owner.waiting, need, count);
      owner.waitingTasks += count * request.demands.length;
      // What could not start even alone takes nobody's share.
      const excess = excessOf(work.account, asked);
      const isTooLarge = [...asked].some(([resource, amount]) => amount > amountIn(this.capacity, resource));
      if (!isTooLarge && !(excess && excess.needed > excess.limit)) this.addDemand(work, need, count);
    }
  }

  /** GPUs that are asked for count as the first model that would do, if a model is named or there is only one. */
  private withModel(asked: Amounts): Amounts {
    const need = new Map<string, number>();
    for (const [resource, amount] of asked) {
      const matches = (model: string): boolean => amountIn(new Map([[model, 1]]), resource) > 0;
      const name = modelOf(resource) === undefined ? resource : this.models.find(matches);
      if (name !== undefined && this.resources.has(name)) need.set(name, (need.get(name) ?? 0) + amount);
    }
    const [only, other] = this.models;
    const gpuMillis = need.get('gpu');
    return only && !other && gpuMillis ? need.set(only, gpuMillis) : need;
  }

  /** An owner's work that needs the same resources is one demand. */
  private addDemand({ account }: Job | Group, amounts: Amounts, times = 1): void {
    const need = this.known(amounts);
    const demands = this.owners.get(account)?.demands;
    if (!demands || need.size === 0) return;
    const names = [...need.keys()];
    const same = demands.find((demand) => demand.size === need.size && names.every((it) => demand.has(it)));
    const last = demands.length < MAX_RESOURCES ? undefined : demands.at(-1);
    const demand = same ?? last ?? new Map<string, number>();
    if (demand.size === 0) demands.push(demand);
    addAmounts(demand, need, times);
  }

  private *addUp(share: Share): Generator<void, void, void> {
    for (const child of share.children.sort(compareShares)) {
      yield* this.addUp(child);
      for (const sum of ['held', 'recent', 'waiting'] as const) addAmounts(share[sum], child[sum]);
      share.waitingTasks += child.waitingTasks;
      yield;
    }
  }
}
