import { scalingFormat, type ScalingFact } from '#contracts';
import {
  emptyFleet,
  evolveFleet,
  restoreFleet,
  scaleDown,
  type Fleet,
  type ScaleUpPlan,
} from '#domain/scaling';
import { Alarm, Leadership, loadState, type Head, type Loaded } from '#runtime';
import { FleetWriter } from './fleet-writer.js';
import { LedgerView } from './ledger-view.js';
import { CALLS_IN_FLIGHT, type AutoscalerPorts } from './ports.js';
import { queriesOf } from './queries.js';
import { InstanceReconciler } from './reconciler.js';
import { REPLAN_MS, ScaleUpPlanner } from './scale-up-planner.js';

/** Lets the scheduler place what it can, and a burst of submissions be packed together. */
const SETTLE_MS = 150;
const LONGEST_SLEEP_MS = 60_000;
const FOLD = { format: scalingFormat, empty: emptyFleet, restore: restoreFleet, evolve: evolveFleet };

/** One term of leadership: rounds of planning and reconciling, each woken by a change or a deadline. */
class AutoscalerTerm {
  readonly writer: FleetWriter;
  readonly view: LedgerView;
  readonly reconciler: InstanceReconciler;
  private readonly alarm: Alarm;
  private readonly over = new AbortController();
  private failure: unknown;

  constructor(
    readonly ports: AutoscalerPorts,
    readonly planner: ScaleUpPlanner,
    head: Head,
    loaded: Loaded<Fleet>,
  ) {
    const { signal } = this.over;
    const committed = ports.termBegan(head, queriesOf(this), signal);
    this.alarm = new Alarm(ports.host.clock);
    this.writer = new FleetWriter(ports, head, loaded, {
      ended: signal,
      committed,
      failed: (error) => this.end(error),
    });
    this.view = new LedgerView(ports, signal, () => this.wakeWithin(SETTLE_MS));
    this.reconciler = new InstanceReconciler(ports, this.writer, this.view, signal, () => this.wakeWithin(0));
  }

  async run(ended: AbortSignal): Promise<void> {
    const { clock } = this.ports.host;
    ended.addEventListener('abort', () => this.end());
    try {
      while (!ended.aborted && !this.over.signal.aborted) {
        const startMs = clock.elapsedMs();
        const waitMs = this.view.isCurrent ? this.round() : SETTLE_MS;
        this.planner.restAfter(startMs);
        await this.alarm.sleep(Math.max(1, this.planner.restMs, Math.min(waitMs, LONGEST_SLEEP_MS)));
      }
    } finally {
      this.end();
      this.planner.forget();
    }
    if (this.failure) throw this.failure;
  }

  /** Returns how long it may be until the next one. */
  private round(): number {
    const { view, writer, planner, reconciler } = this;
    const { cluster } = view;
    const { fleet } = writer;
    if (cluster.nodeTypes.size + fleet.instances.size === 0) {
      view.suspend();
      planner.forget();
      return reconciler.reconcile();
    }
    view.noteIdleness(fleet);
    const plan = planner.plan(cluster, writer);
    const drains = scaleDown(cluster, fleet, plan.neededNodes(), (node) => view.idleMs(node));
    writer.record('plan', [...this.requests(plan), ...drains.facts]);
    const unsettled =
      plan.pending.length > 0 ||
      !planner.takesAll(cluster) ||
      plan.templates.some(({ belowMin }) => belowMin > 0);
    return Math.min(reconciler.reconcile(), drains.waitMs, unsettled ? REPLAN_MS : Infinity);
  }

  private requests(plan: ScaleUpPlan): ScalingFact[] {
    const { host, settings } = this.ports;
    const due = plan.dueLaunches(this.writer.fleet, settings.launchesInFlight ?? CALLS_IN_FLIGHT);
    return due.map(({ type, reason }) => {
      const instance = `${type.name.slice(0, 50)}-${host.randomId(12)}`;
      return { type: 'instance.requested', data: { instance, nodeType: type.name, reason, spec: type } };
    });
  }

  private wakeWithin(delayMs: number): void {
    this.alarm.ringWithin(Math.max(delayMs, this.planner.restMs));
  }

  private end(failure?: unknown): void {
    if (this.over.signal.aborted) return;
    this.failure = failure;
    this.over.abort();
    this.alarm.ringWithin(0);
  }
}

/** One autoscaler process. It stands by, and follows nothing, while another leads. */
export class Autoscaler {
  /** Present while it leads. */
  fleet: Fleet | undefined;
  private readonly leadership: Leadership;

  constructor(ports: AutoscalerPorts) {
    const planner = new ScaleUpPlanner(ports);
    this.leadership = new Leadership(ports.host, ports.store, async (head, ended) => {
      const loaded = await loadState(ports.store, head.position, FOLD);
      try {
        this.fleet = loaded.state;
        await new AutoscalerTerm(ports, planner, head, loaded).run(ended);
      } finally {
        this.fleet = undefined;
      }
    });
  }

  /** Its store holds an event that this release cannot read. */
  get halted(): boolean {
    return this.leadership.halted;
  }

  start(): void {
    this.leadership.start();
  }

  stop(): Promise<void> {
    return this.leadership.stop();
  }
}
