import type { Demand } from '#contracts';
import {
  addHolder,
  gpuInfoOf,
  grantsOf,
  type Holder,
  loadAfterVictims,
  type Node,
  nodeInfoOf,
  SLOW_REPORT_MS,
  type Pending,
  roomBeside,
} from '../../cluster/index.js';
import { addTo, countTenant, type Load, type NodeInfo, type Placement, remainder } from '../../fit/index.js';
import type { SchedulerState } from '../state.js';
import type { Candidate } from './candidates.js';

/**
 * The nodes as they will be once all victims are gone and the work that room is kept for is there, with what one
 * review adds to both. It changes the cluster's device state, until `close`.
 */
export class NodesAfter {
  readonly gone = new Set<Holder>();
  /** In the order in which they changed, with repeats. */
  readonly changed: Node[] = [];
  private readonly loads = new Map<Node, Load>();
  private readonly placed = new Set<Placement>();
  private readonly freeAtMs = new Map<Node, number>();
  /** With a victim that should have gone long ago. Nobody can say when they will have room. */
  private readonly overdue = new Set<Node>();

  /** `planned` are the nodes on which the plan has placed work already. */
  constructor(
    private readonly state: SchedulerState,
    private readonly planned: ReadonlySet<string>,
    private readonly nowMs: number,
  ) {
    for (const victim of state.cluster.victims) {
      const { node, preempted: { killAtMs = nowMs } = {} } = victim;
      this.gone.add(victim);
      state.cluster.devices.release(grantsOf(victim));
      this.expect(node, killAtMs);
      if (nowMs >= killAtMs + SLOW_REPORT_MS) this.overdue.add(node);
    }
  }

  close(): void {
    const { devices } = this.state.cluster;
    for (const holder of this.gone) devices.take(grantsOf(holder));
    for (const placement of this.placed) devices.release(placement.devices ?? []);
  }

  /** Those that victims are leaving. */
  get vacating(): Iterable<Node> {
    return this.freeAtMs.keys();
  }

  /** By when its victims will be gone. */
  freeAtMsOf(node: Node): number {
    return Math.max(this.nowMs, this.freeAtMs.get(node) ?? 0);
  }

  expect(node: Node, freeAtMs: number): void {
    this.freeAtMs.set(node, Math.max(freeAtMs, this.freeAtMsOf(node)));
  }

  infoOf(node: Node): NodeInfo | undefined {
    const now = this.state.nodes.all.get(node.name);
    if (!now || this.overdue.has(node)) return undefined;
    const load = this.loadOf(node);
    const returnedBytes = Math.max(0, node.used.memoryBytes - load.resources.memoryBytes);
    return {
      ...now,
      ...roomBeside(node, load),
      gpus: now.gpus.length > 0 ? this.state.cluster.devices.gpusOn(node).map(gpuInfoOf) : now.gpus,
      reportedBytes: now.reportedBytes === undefined ? undefined : now.reportedBytes + returnedBytes,
      admitsAny: node.offer.admitsWhenIdle === true && load.tasks === 0,
    };
  }

  isGone({ holder }: Candidate): boolean {
    return !holder || this.gone.has(holder);
  }

  remove(node: Node, holders: readonly Holder[] = []): void {
    for (const holder of holders) {
      this.gone.add(holder);
      addHolder(this.loadOf(node), holder, -1);
      this.state.cluster.devices.release(grantsOf(holder));
    }
  }

  restore(node: Node, holders: readonly Holder[] = []): void {
    for (const holder of holders) {
      this.gone.delete(holder);
      addHolder(this.loadOf(node), holder, 1);
      this.state.cluster.devices.take(grantsOf(holder));
    }
  }

  /** With the sign -1, it takes the placement back. */
  place(
    node: Node,
    placement: Placement,
    demand: Demand,
    { owner, request }: Pending,
    sign: 1 | -1 = 1,
  ): void {
    const { devices } = this.state.cluster;
    const load = this.loadOf(node);
    addTo(load.resources, demand, sign);
    countTenant(load, owner.project, sign);
    if (request.purpose === 'task') load.tasks += sign;
    if (sign > 0) {
      this.placed.add(placement);
      devices.take(placement.devices ?? []);
    } else {
      this.placed.delete(placement);
      devices.release(placement.devices ?? []);
    }
  }

  private loadOf(node: Node): Load {
    const known = this.loads.get(node);
    if (known) return known;
    const load = loadAfterVictims(node);
    const planned = this.planned.has(node.name) && this.state.nodes.all.get(node.name);
    if (planned) {
      const { free, freeTasks } = nodeInfoOf(this.state.cluster.devices, node);
      addTo(load.resources, remainder(free, planned.free));
      load.tasks += freeTasks - planned.freeTasks;
      for (const project of planned.tenants ?? []) countTenant(load, project, 1);
    }
    this.loads.set(node, load);
    return load;
  }
}
