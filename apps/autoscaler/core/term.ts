import type { ScalingFact } from '#contracts';
import { dueLaunches, neededNodes, scaleDown, type Plan, type Situation } from '#domain/scaling';
import { Alarm, type Head } from '#runtime';
import { TermAdvisor } from './advisor.js';
import { Journal } from './journal.js';
import { LedgerView } from './ledger-view.js';
import { loadFleet } from './load-fleet.js';
import type { Planner } from './planner.js';
import type { AutoscalerPorts } from './ports.js';
import { CALLS_IN_FLIGHT, Shepherd } from './shepherd.js';

/** Lets the scheduler place what it can, and a burst of submissions be packed together. */
const SETTLE_MS = 150;
/** After a round, the autoscaler rests this many times as long as it took, so that a long queue cannot take a core. */
const REST_FACTOR = 4;
/** Backoffs and what experience holds run out without an event. */
const REPLAN_MS = 2000;
const LONGEST_SLEEP_MS = 60_000;

/** One spell of leadership: rounds of planning and stepping, each woken by a change or a deadline. */
export class Term {
  readonly journal: Journal;
  readonly view: LedgerView;
  readonly shepherd: Shepherd;
  private readonly alarm: Alarm;
  private readonly over = new AbortController();
  private failure: unknown;
  private restUntilMs = 0;
  private latest: { plan: Plan; version: string; atMs: number } | undefined;

  static async load(ports: AutoscalerPorts, planner: Planner, head: Head): Promise<Term> {
    return new Term(ports, planner, head, await loadFleet(ports.store, head.position));
  }

  private constructor(
    readonly ports: AutoscalerPorts,
    readonly planner: Planner,
    head: Head,
    { fleet, snapshotAt }: Awaited<ReturnType<typeof loadFleet>>,
  ) {
    this.alarm = new Alarm(ports.host.clock);
    const observer = ports.termBegan(head, new TermAdvisor(this), this.over.signal);
    this.journal = new Journal(ports, head, fleet, snapshotAt, {
      committed: (entries, events) => observer.committed(entries, events),
      failed: (error) => this.end(error),
    });
    this.view = new LedgerView(ports, this.over.signal, () => this.wakeWithin(SETTLE_MS));
    this.shepherd = new Shepherd(ports, this.journal, this.view, () => this.wakeWithin(0));
  }

  async run(ended: AbortSignal): Promise<void> {
    const { clock } = this.ports.host;
    ended.addEventListener('abort', () => this.end());
    try {
      while (!ended.aborted && !this.over.signal.aborted) {
        const startMs = clock.elapsedMs();
        const waitMs = this.view.isCurrent ? this.round() : SETTLE_MS;
        const restMs = REST_FACTOR * (clock.elapsedMs() - startMs);
        this.restUntilMs = clock.elapsedMs() + restMs;
        await this.alarm.sleep(Math.max(1, restMs, Math.min(waitMs, LONGEST_SLEEP_MS)));
      }
    } finally {
      this.end();
    }
    if (this.failure) throw this.failure;
  }

  get situation(): Situation {
    const { host, providers } = this.ports;
    const { experience } = this.planner;
    return {
      cluster: this.view.cluster,
      fleet: this.journal.fleet,
      nowMs: host.clock.now(),
      providers,
      experience,
    };
  }

  /** The plan for how things stand. With `orOlder`, the last one will do while the autoscaler rests. */
  plan(orOlder = false): Plan {
    const { clock } = this.ports.host;
    const { position, timeline } = this.view.cluster;
    const [atMs, version] = [clock.elapsedMs(), `${timeline} ${position} ${this.journal.position}`];
    const { latest } = this;
    if (
      latest &&
      ((latest.version === version && atMs - latest.atMs < REPLAN_MS) || (orOlder && atMs < this.restUntilMs))
    )
      return latest.plan;
    const plan = this.planner.plan(this.situation);
    this.latest = { plan, version, atMs };
    this.restUntilMs = clock.elapsedMs() + REST_FACTOR * (clock.elapsedMs() - atMs);
    return plan;
  }

  /** Returns how long it may be until the next one. */
  private round(): number {
    const { view, journal, shepherd } = this;
    const { cluster, fleet } = this.situation;
    if (cluster.nodeTypes.size + fleet.instances.size === 0) {
      view.doze();
      this.latest = undefined;
      return shepherd.advance();
    }
    view.noteIdleness(fleet);
    const plan = this.plan();
    const down = scaleDown(cluster, fleet, {
      idleMs: (node) => view.idleMs(node),
      needed: neededNodes(plan),
    });
    journal.record('plan', [...this.requests(plan), ...down.facts]);
    const unsettled =
      plan.works.length > 0 ||
      !this.planner.takesAll(this.situation) ||
      plan.draft.supplies.some(({ lacking }) => lacking > 0);
    return Math.min(shepherd.advance(), down.waitMs, unsettled ? REPLAN_MS : Infinity);
  }

  private requests(plan: Plan): ScalingFact[] {
    const { host, settings } = this.ports;
    return dueLaunches(plan, this.journal.fleet, settings.launchesInFlight ?? CALLS_IN_FLIGHT).map(
      ({ type, reason }) => ({
        type: 'instance.requested',
        data: {
          instance: `${type.name.slice(0, 50)}-${host.randomId(12)}`,
          nodeType: type.name,
          reason,
          spec: type,
        },
      }),
    );
  }

  private wakeWithin(delayMs: number): void {
    this.alarm.ringWithin(Math.max(delayMs, this.restUntilMs - this.ports.host.clock.elapsedMs()));
  }

  private end(failure?: unknown): void {
    if (this.over.signal.aborted) return;
    this.failure = failure;
    this.journal.close();
    this.over.abort();
    this.alarm.ringWithin(0);
  }
}
