// The audit's own books of what projects and owners hold.
import { GPU_DRIVER, own } from '#contracts';
import type { DeviceGrant, LedgerEvent, NodeOffer, Project, Quota, Resources } from '#contracts';
import { Check } from './check.js';

/** By `cpu`, `memory`, `gpu`, `gpu:MODEL` and the names of custom resources. */
export type Amounts = Map<string, number>;

const MODEL = 'gpu:';

export function addTo(total: Amounts, amounts: Iterable<[string, number]>, sign: 1 | -1 = 1): Amounts {
  for (const [name, amount] of amounts) total.set(name, (total.get(name) ?? 0) + sign * amount);
  return total;
}

export function amountsOf(
  { cpuMillis, memoryBytes, custom }: Resources,
  devices: readonly DeviceGrant[],
): Amounts {
  const amounts = new Map(custom && Object.entries(custom)).set('cpu', cpuMillis).set('memory', memoryBytes);
  for (const { gpuIndex, gpuModel, adminAccess, shareMillis = 1000 } of devices) {
    if (gpuIndex === undefined || adminAccess) continue;
    addTo(amounts, [['gpu', shareMillis]]);
    if (gpuModel !== undefined) addTo(amounts, [[MODEL + gpuModel, shareMillis]]);
  }
  return amounts;
}

function boundsOf(quota: Quota | undefined): [resource: string, amount: number][] {
  if (!quota) return [];
  const { cpuMillis: cpu, memoryBytes: memory, gpuMillis: gpu, gpuModels = {}, custom } = quota;
  const models = Object.entries(gpuModels).map(([model, amount]) => [MODEL + model, amount] as const);
  return [...Object.entries({ cpu, memory, gpu, ...custom }), ...models].flatMap(([resource, amount]) =>
    amount === undefined ? [] : [[resource, amount]],
  );
}

/** A quota's model means every model that has its words. The size of a card does not name its MIG instances. */
function isOfModel(model: string, named: string): boolean {
  const wordsOf = (text: string): string[] =>
    text
      .toLowerCase()
      .split(/[^a-z0-9]+/)
      .filter(Boolean);
  const words = wordsOf(model.includes(' MIG ') ? model.replace(/\b\d+GB\b/, '') : model);
  return model === named || wordsOf(named).every((word) => words.includes(word));
}

export function amountIn(amounts: Amounts, resource: string): number {
  if (!resource.startsWith(MODEL)) return amounts.get(resource) ?? 0;
  const named = resource.slice(MODEL.length);
  return [...amounts]
    .filter(([name]) => name.startsWith(MODEL) && isOfModel(name.slice(MODEL.length), named))
    .reduce((sum, [, amount]) => sum + amount, 0);
}

function tell(resource: string, amount: number): string {
  if (resource === 'memory') return `${amount} bytes of memory`;
  const noun = own({ cpu: 'cores', gpu: 'GPUs' }, resource) ?? resource.replace(/^gpu:(.*)/, '$1 GPUs');
  return `${amount / 1000} ${noun}`;
}

/** A project with all below it, a project's own work, or one owner's part of that. */
export class AuditedAccount {
  /** Present for a project that is applied. */
  project: (Project & { position: number }) | undefined;
  readonly held: Amounts = new Map();
  /** What is kept for it by preemptions under way, less what their victims still hold. */
  readonly coming: Amounts = new Map();

  constructor(
    readonly name: string,
    public parent?: AuditedAccount,
  ) {}

  /** It and those above it, nearest first. */
  get line(): AuditedAccount[] {
    return this.parent ? [this, ...this.parent.line] : [this];
  }

  charge(sum: 'held' | 'coming', amounts: Amounts, sign: 1 | -1): void {
    addTo(this[sum], amounts, sign);
    this.parent?.charge(sum, amounts, sign);
  }

  /** Once the preemptions under way are over. */
  willHold(resource: string): number {
    return amountIn(this.held, resource) + amountIn(this.coming, resource);
  }

  /** Whether the work uses something that is guaranteed, and the project will keep within all of that. */
  covers(work: Amounts): boolean {
    const used = boundsOf(this.project?.guarantee).filter(([resource]) => amountIn(work, resource) > 0);
    return used.length > 0 && used.every(([resource, amount]) => this.willHold(resource) <= amount);
  }

  get hasGuarantee(): boolean {
    return boundsOf(this.project?.guarantee).length > 0;
  }

  /**
   * For an owner's account: a limit over it that `holds` passes, if any. Only what the work uses counts, since a limit
   * that is lowered stops nothing but new use.
   */
  excess(work: Amounts, holds: (account: AuditedAccount, resource: string) => number): string | undefined {
    for (const above of this.line) {
      if (!above.project) continue;
      for (const [account, quota] of [
        [above, above.project.limit],
        [this, above.project.ownerLimit],
      ] as const)
        for (const [resource, limit] of boundsOf(quota))
          if (amountIn(work, resource) > 0 && holds(account, resource) > limit)
            return `${account.name} to ${tell(resource, holds(account, resource))}, past its limit of ${tell(resource, limit)}`;
    }
    return undefined;
  }
}

/** Keeps the tree of projects, and sees that no work has a higher priority or a longer timeout than they allow. */
export class AccountCheck extends Check {
  private readonly accounts = new Map<string, AuditedAccount>();
  /** Of the living nodes. */
  private readonly capacity: Amounts = new Map();
  private readonly nodes = new Map<string, { offered: Amounts; isAlive: boolean }>();

  see({ type, data, position }: LedgerEvent): void {
    if (type === 'project.applied') this.define(data.object.name, { ...data.object, position });
    else if (type === 'object.deleted' && data.kind === 'Project') this.define(data.name, undefined);
    else if (type === 'node.registered') this.countNode(data.node, true, data.offer);
    else if (type === 'node.died' || type === 'node.retired') this.countNode(data.node, false);
    else if (type === 'group.created') this.checkTerms(`group ${data.group}`, data.project, data.priority);
    else if (type === 'job.submitted')
      this.checkTerms(`job ${data.job}`, data.project, data.spec.priority, data.spec.timeoutMs ?? 0);
    else if (type === 'job.updated')
      this.checkTerms(`job ${data.job}`, data.project, data.priority, data.timeoutMs);
    if (type === 'node.retired') this.nodes.delete(data.node);
  }

  ofProject(project: string): AuditedAccount {
    return this.account(`project ${project}`);
  }

  ofOwner(project: string, owner: string): AuditedAccount {
    const own = (): AuditedAccount => this.account(`the work of ${project}`, () => this.ofProject(project));
    return this.account(`owner ${owner} in project ${project}`, own);
  }

  /** The largest fraction of any resource of the cluster. */
  dominantShare(amountOf: (resource: string) => number): number {
    const shares = [...this.capacity].map(([resource, total]) => total && amountOf(resource) / total);
    return Math.max(0, ...shares);
  }

  private account(name: string, parent?: () => AuditedAccount): AuditedAccount {
    let account = this.accounts.get(name);
    if (!account) this.accounts.set(name, (account = new AuditedAccount(name, parent?.())));
    return account;
  }

  private define(name: string, project: AuditedAccount['project']): void {
    const account = this.ofProject(name);
    const parent = project?.parent === undefined ? undefined : this.ofProject(project.parent);
    if (parent?.line.includes(account)) return this.report(`project ${name} is put under itself`);
    for (const sum of ['held', 'coming'] as const) {
      account.parent?.charge(sum, account[sum], -1);
      parent?.charge(sum, account[sum], 1);
    }
    Object.assign(account, { project, parent });
  }

  private countNode(name: string, isAlive: boolean, offer?: NodeOffer): void {
    const before = this.nodes.get(name);
    const gpus = offer?.slices?.flatMap(({ spec }) =>
      spec.driver === GPU_DRIVER ? (spec.devices ?? []) : [],
    );
    const offered = offer
      ? amountsOf(offer.resources, []).set('gpu', 1000 * (gpus?.length ?? 0))
      : before?.offered;
    if (before?.isAlive) addTo(this.capacity, before.offered, -1);
    if (!offered) return;
    if (isAlive) addTo(this.capacity, offered);
    this.nodes.set(name, { offered, isAlive });
  }

  /** A timeout of 0 is none. */
  private checkTerms(work: string, project: string, priority?: number, timeoutMs?: number): void {
    for (const { name, project: { maxPriority, maxTimeoutMs } = {} } of this.ofProject(project).line) {
      if (priority !== undefined && priority > (maxPriority ?? Infinity))
        this.report(`${work} has the priority ${priority}, and ${name} allows at most ${maxPriority}`);
      if (timeoutMs !== undefined && (timeoutMs || Infinity) > (maxTimeoutMs ?? Infinity))
        this.report(`${work} may run for longer than the ${maxTimeoutMs} ms that ${name} allows`);
    }
  }
}
