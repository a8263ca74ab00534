import { nextStep, nodeFactsOf, type Instance } from '#domain/scaling';
import type { Journal } from './journal.js';
import type { LedgerView } from './ledger-view.js';
import { Listings } from './listings.js';
import { NodeAccess } from './node-access.js';
import type { AutoscalerPorts } from './ports.js';
import { reasonOf } from './provider.js';
import { Steps, type Action } from './steps.js';

export const CALLS_IN_FLIGHT = 32;
const RETRY_MS = 1000;

/** Moves each instance along its lifecycle, with one step under way for each at most. */
export class Shepherd {
  readonly listings: Listings;
  private readonly steps: Steps;
  /** Until when an instance is left alone: for ever while a step runs, and briefly after one came to nothing. */
  private readonly resting = new Map<string, number>();
  /** Steps under way, by node type and kind of step, so that one which hangs starves no other. */
  private readonly lanes = new Map<string, number>();
  /** Launches that an earlier leader may have made. The provider is asked before they are repeated. */
  private readonly inherited: Set<string>;

  constructor(
    private readonly ports: AutoscalerPorts,
    private readonly journal: Journal,
    private readonly view: LedgerView,
    private readonly wake: () => void,
  ) {
    this.steps = new Steps(ports, journal, new NodeAccess(ports, view));
    this.inherited = new Set(journal.fleet.instances.keys());
    this.listings = new Listings(ports, journal, (lingering) => {
      for (const instance of lingering)
        this.start(instance, { do: 'dismiss', reason: 'its provider still lists it' });
      wake();
    });
  }

  /** Takes every step that is due, and returns how long it is until the next one. */
  advance(): number {
    const { instances } = this.journal.fleet;
    let waitMs = this.listings.poll();
    for (const instance of instances.values()) waitMs = Math.min(waitMs, this.advanceOne(instance));
    for (const [id, untilMs] of this.resting)
      if (untilMs <= this.ports.host.clock.elapsedMs()) this.resting.delete(id);
    return waitMs;
  }

  private advanceOne(instance: Instance): number {
    const { clock } = this.ports.host;
    const restMs = (this.resting.get(instance.id) ?? 0) - clock.elapsedMs();
    const step = nextStep(
      this.journal.fleet,
      instance,
      nodeFactsOf(this.view.cluster, instance),
      clock.now(),
    );
    if (step.do === 'wait') return (step.untilMs ?? Infinity) - clock.now();
    if (step.do === 'record') {
      this.journal.record('observe', [step.fact]);
      this.wake();
    } else if (restMs > 0) return restMs;
    else if (
      step.do !== 'launch' ||
      !this.inherited.has(instance.id) ||
      this.listings.hasTried(instance.spec.provider)
    )
      this.start(instance, step);
    return Infinity;
  }

  private start(instance: Instance, action: Action): void {
    const { clock, log } = this.ports.host;
    const lane = `${action.do} ${instance.spec.name}`;
    const running = this.lanes.get(lane) ?? 0;
    const most = this.ports.settings.launchesInFlight ?? CALLS_IN_FLIGHT;
    if (running >= most || this.resting.get(instance.id) === Infinity) return;
    this.lanes.set(lane, running + 1);
    this.resting.set(instance.id, Infinity);
    void this.steps
      .perform(instance, action)
      .then(
        () => this.resting.delete(instance.id),
        (error: unknown) => {
          log.warn({ instance: instance.id, step: action.do, reason: reasonOf(error) }, 'step put off');
          this.resting.set(instance.id, clock.elapsedMs() + RETRY_MS);
        },
      )
      .then(() => {
        const left = (this.lanes.get(lane) ?? 1) - 1;
        if (left > 0) this.lanes.set(lane, left);
        else this.lanes.delete(lane);
        this.wake();
      });
  }
}
