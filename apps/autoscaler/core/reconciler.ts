import pLimit, { type LimitFunction } from 'p-limit';
import { nextStep, nodeFactsOf, type Instance, type InstanceStep } from '#domain/scaling';
import { retry, sleep } from '#runtime';
import { InstanceActions, type InstanceAction } from './actions.js';
import type { FleetWriter } from './fleet-writer.js';
import type { LedgerView } from './ledger-view.js';
import { Listings } from './listings.js';
import { CALLS_IN_FLIGHT, type AutoscalerPorts } from './ports.js';

const RETRY_MS = 1000;

/** Moves each instance along its lifecycle, with one action under way for each at most. */
export class InstanceReconciler {
  readonly listings: Listings;
  private readonly actions: InstanceActions;
  private readonly busy = new Set<string>();
  /** By node type and kind of action, so that one which hangs starves no other. */
  private readonly limits = new Map<string, LimitFunction>();
  /** Launches that an earlier leader may have made. The provider is asked before they are repeated. */
  private readonly inherited: Set<string>;
  /** Those whose provider was asked when their node died. Its usual listings follow. */
  private readonly inquired = new WeakSet<Instance>();

  constructor(
    private readonly ports: AutoscalerPorts,
    private readonly writer: FleetWriter,
    private readonly view: LedgerView,
    private readonly ended: AbortSignal,
    private readonly wake: () => void,
  ) {
    this.actions = new InstanceActions(ports, writer, view);
    this.inherited = new Set(writer.fleet.instances.keys());
    this.listings = new Listings(ports, writer, (lingering) => {
      for (const instance of lingering) this.reconcileOne(instance);
      wake();
    });
  }

  /** Takes every step that is due, and returns how long it is until the next one. */
  reconcile(): number {
    if (this.busy.size === 0) this.limits.clear();
    let waitMs = Infinity;
    for (const instance of this.writer.fleet.instances.values())
      waitMs = Math.min(waitMs, this.reconcileOne(instance));
    return Math.min(waitMs, this.listings.poll());
  }

  private reconcileOne(instance: Instance): number {
    const step = this.stepOf(instance);
    if (step.do === 'inquire') {
      if (!this.inquired.has(instance)) this.listings.hurry(instance.spec.provider);
      this.inquired.add(instance);
      return Infinity;
    }
    this.inquired.delete(instance);
    if (step.do === 'wait') return (step.untilMs ?? Infinity) - this.ports.host.clock.now();
    const awaitsListing = this.inherited.has(instance.id) && !this.listings.hasTried(instance.spec.provider);
    if (step.do === 'launch' && awaitsListing) return Infinity;
    if (step.do === 'record') {
      this.writer.record('observe', [step.fact]);
      this.wake();
    } else if (!this.busy.has(instance.id)) void this.act(instance, step.do);
    return Infinity;
  }

  private stepOf(instance: Instance): InstanceStep {
    const nowMs = this.ports.host.clock.now();
    const node = nodeFactsOf(this.view.cluster, instance, this.listings.isGone(instance), nowMs);
    return nextStep(this.writer.fleet, instance, node, nowMs);
  }

  /** Tries until the action is done, or is no longer the one that is due. */
  private async act(instance: Instance, kind: InstanceAction['do']): Promise<void> {
    const { host, settings } = this.ports;
    const key = `${kind} ${instance.spec.name}`;
    const limit = this.limits.get(key) ?? pLimit(settings.launchesInFlight ?? CALLS_IN_FLIGHT);
    const attempt = async (): Promise<void> => {
      const step = this.stepOf(instance);
      if (step.do === kind) await this.actions.perform(instance, step);
    };
    const warning = `cannot ${kind} instance ${instance.id} yet`;
    const policy = { delayMs: RETRY_MS, warning, retryIf: () => !this.ended.aborted };
    this.limits.set(key, limit);
    this.busy.add(instance.id);
    // It fails only once the term is over, and the next leader then takes the same step.
    await retry(host, policy, () => limit(attempt)).catch(() => undefined);
    const isEnding = kind === 'terminate' && this.stepOf(instance).do === 'terminate';
    if (isEnding)
      await sleep(host.clock, this.ports.providers.get(instance.spec.provider)?.listEveryMs ?? RETRY_MS);
    this.busy.delete(instance.id);
    this.wake();
  }
}
