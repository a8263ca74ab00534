import { own, type EventData, type LedgerEvent, type NodeOffer, type Resources } from '#contracts';
import { Check } from './check.js';

const CLOSED_STATES = ['dead', 'draining', 'quarantined', 'paused'] as const;

/** What has been given out of a node or a bundle. */
export class ResourceUse {
  private cpuMillis = 0;
  private memoryBytes = 0;
  private readonly custom = new Map<string, number>();

  add({ cpuMillis, memoryBytes, custom = {} }: Resources, sign: 1 | -1): void {
    this.cpuMillis += sign * cpuMillis;
    this.memoryBytes += sign * memoryBytes;
    for (const [name, millis] of Object.entries(custom))
      this.custom.set(name, (this.custom.get(name) ?? 0) + sign * millis);
  }

  /** Says what is given beyond `capacity`, if anything. With `among`, only of the resources that it has some of. */
  excess(capacity: Resources, among?: Resources): string | undefined {
    if (this.cpuMillis > capacity.cpuMillis && among?.cpuMillis !== 0)
      return `${this.cpuMillis / 1000} cores of ${capacity.cpuMillis / 1000}`;
    if (this.memoryBytes > capacity.memoryBytes && among?.memoryBytes !== 0)
      return `${this.memoryBytes} bytes of memory of ${capacity.memoryBytes}`;
    for (const [name, millis] of this.custom) {
      const limit = own(capacity.custom, name) ?? 0;
      if (millis > limit && (!among || own(among.custom, name)))
        return `${millis / 1000} ${name} of ${limit / 1000}`;
    }
    return undefined;
  }
}

/** How many attempts, bundles and kept rooms each project has on a node. */
export class Tenants {
  private readonly counts = new Map<string, number>();

  add(project: string, sign: 1 | -1): void {
    const count = (this.counts.get(project) ?? 0) + sign;
    if (count === 0) this.counts.delete(project);
    else this.counts.set(project, count);
  }

  hasOtherThan(project: string): boolean {
    return this.counts.size > Number(this.counts.has(project));
  }
}

export class AuditedNode {
  dead = false;
  draining = false;
  paused = false;
  withheldBytes: number | undefined;
  /** The reason and the owner of each quarantine that is not on probation. */
  readonly quarantines = new Set<string>();
  readonly used = new ResourceUse();
  /** Once the victims of preemptions are gone, and the work that room is kept for is there. */
  readonly willUse = new ResourceUse();
  readonly tenants = new Tenants();
  /** At the time of `willUse`. */
  readonly comingTenants = new Tenants();
  /** How many rooms are kept. */
  rooms = 0;
  /** When a drain that is ahead begins. */
  maintenanceAtMs: number | undefined;
  attempts = 0;
  /** Those of the attempts that hold nothing any more. */
  released = 0;
  /** Those that hold nothing yet. */
  queuedAhead = 0;
  /** Those of the attempts that outlast its death. */
  readonly lost = new Set<string>();
  bundles = 0;
  keepsResultsUntilMs = 0;

  constructor(
    readonly name: string,
    public offer: NodeOffer,
  ) {}

  get quarantined(): boolean {
    return this.isClosedTo('');
  }

  isClosedTo(owner: string): boolean {
    const { quarantines } = this;
    return (
      quarantines.size > 0 && (quarantines.has(`failures ${owner}`) || quarantines.has(`health ${owner}`))
    );
  }

  /** Whether it runs one project at a time, and has another at one of these times. */
  isTakenFrom(project: string, ...times: ('tenants' | 'comingTenants')[]): boolean {
    return this.offer.isolation === 'exclusive' && times.some((time) => this[time].hasOtherThan(project));
  }

  get holdsWork(): boolean {
    return this.attempts + this.bundles > 0;
  }
}

/** Nothing is placed on a node that is dead, draining, quarantined or paused, and none is taken out as idle while it holds work or keeps results. */
export class NodeCheck extends Check {
  readonly byName = new Map<string, AuditedNode>();

  see({ type, data, time }: LedgerEvent): void {
    if (type === 'node.registered') return this.register(data);
    if (type === 'attempt.lost') this.byName.get(data.node)?.lost.add(data.attempt);
    else if (type === 'attempt.found' || type === 'attempt.ended')
      this.byName.get(data.node)?.lost.delete(data.attempt);
    if (type === 'attempt.ended') this.noteKept(data, time);
    if (!type.startsWith('node.') || !('node' in data)) return;
    const node = this.byName.get(data.node);
    if (!node) return;
    if (type === 'node.died') Object.assign(node, { dead: true, paused: false, withheldBytes: undefined });
    else if (type === 'node.draining' || type === 'node.undrained') {
      node.draining = type === 'node.draining';
      const isOver =
        type === 'node.draining' ? Date.parse(time) >= (node.maintenanceAtMs ?? 0) : !data.keepsMaintenance;
      if (isOver) node.maintenanceAtMs = undefined;
    } else if (type === 'node.maintenance') node.maintenanceAtMs = data.atMs;
    else if (type === 'node.quarantined') node.quarantines.add(`${data.reason} ${data.owner ?? ''}`);
    else if (type === 'node.probation' || type === 'node.unquarantined')
      node.quarantines.delete(`${data.reason} ${data.owner ?? ''}`);
    else if (type === 'node.paused') node.paused = true;
    else if (type === 'node.resumed')
      Object.assign(node, { paused: false, withheldBytes: data.withheldBytes });
    else if (type === 'node.retired') this.byName.delete(node.name);
    const isTakenAsIdle = type === 'node.retired' || (type === 'node.draining' && data.reason === 'idle');
    if (isTakenAsIdle && node.holdsWork)
      this.report(`node ${node.name} is taken out as idle while it holds work`);
    if (type === 'node.draining' && isTakenAsIdle && Date.parse(time) < node.keepsResultsUntilMs)
      this.report(`node ${node.name} is taken out as idle while it keeps results`);
  }

  /** The node that `what` is placed on. */
  target(name: string, what: string): AuditedNode | undefined {
    const node = this.byName.get(name);
    const obstacle = node ? CLOSED_STATES.find((state) => node[state]) : 'not in the cluster';
    if (obstacle) this.report(`${what} is placed on node ${name}, which is ${obstacle}`);
    return node;
  }

  checkCapacity({ name, used, offer }: AuditedNode): void {
    const excess = used.excess(offer.resources);
    if (excess) this.report(`node ${name} is given ${excess}`);
  }

  private noteKept({ node: name, results }: EventData<'attempt.ended'>, time: string): void {
    const node = this.byName.get(name);
    if (node && results?.kept)
      node.keepsResultsUntilMs = Math.max(node.keepsResultsUntilMs, Date.parse(time) + results.kept.forMs);
  }

  private register({ node: name, offer }: EventData<'node.registered'>): void {
    const node = this.byName.get(name) ?? (offer && new AuditedNode(name, offer));
    if (!node) return this.report(`node ${name} registers without an offer`);
    this.byName.set(name, node);
    if (node.dead && node.attempts + node.bundles > node.lost.size)
      this.report(`node ${name} kept work while it was dead`);
    node.dead = false;
    node.offer = offer ?? node.offer;
    this.checkCapacity(node);
  }
}
