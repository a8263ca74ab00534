import { reconcileListing, type MismatchCounts, type Instance } from '#domain/scaling';
import type { FleetWriter } from './fleet-writer.js';
import type { AutoscalerPorts } from './ports.js';
import { callProvider, reasonOf, type Provider } from './provider.js';

/** How long a provider is still asked after its last termination, in case a launch goes through late. */
const WATCH_AFTER_END_MS = 3_600_000;

interface ProviderWatch {
  mismatches: MismatchCounts;
  /** Infinite while a listing is under way. */
  dueAtMs: number;
  /** Another is due as soon as the one under way is back. */
  hurried: boolean;
  tried: boolean;
  gone: ReadonlySet<string>;
  problem?: string;
}

/** Asks each provider that has instances what it has. One that hangs holds up no other. */
export class Listings {
  private readonly watches = new Map<string, ProviderWatch>();

  constructor(
    private readonly ports: AutoscalerPorts,
    private readonly writer: FleetWriter,
    /** Told of each listing's end, and of terminated instances that it still shows. */
    private readonly listed: (lingering: Instance[]) => void,
  ) {}

  /** Whether a listing of this term has come back or failed. */
  hasTried(provider: string): boolean {
    return this.watches.get(provider)?.tried ?? !this.ports.providers.has(provider);
  }

  problemOf(provider: string): string | undefined {
    return this.watches.get(provider)?.problem;
  }

  /** Whether the latest listing gave the provider's word that the machine has ended. */
  isGone({ id, spec }: Instance): boolean {
    return this.watches.get(spec.provider)?.gone.has(id) ?? false;
  }

  /** Has the next `poll` ask, however recent the last listing is. */
  hurry(provider: string): void {
    const watch = this.watches.get(provider);
    if (watch?.dueAtMs === Infinity) watch.hurried = true;
    else if (watch) watch.dueAtMs = 0;
  }

  /** Starts the listings that are due, and returns how long it is until the next one. */
  poll(): number {
    const { clock } = this.ports.host;
    let waitMs = Infinity;
    for (const [name, provider] of this.ports.providers) {
      const watch = this.watches.get(name) ?? {
        mismatches: new Map(),
        dueAtMs: 0,
        hurried: false,
        tried: false,
        gone: new Set(),
      };
      if (!this.mayHaveMachines(name)) continue;
      this.watches.set(name, watch);
      if (watch.dueAtMs <= clock.elapsedMs()) void this.list(name, provider, watch);
      waitMs = Math.min(waitMs, watch.dueAtMs - clock.elapsedMs());
    }
    return waitMs;
  }

  private mayHaveMachines(provider: string): boolean {
    const { instances, ended } = this.writer.fleet;
    const sinceMs = this.ports.host.clock.now() - WATCH_AFTER_END_MS;
    for (const { spec } of instances.values()) if (spec.provider === provider) return true;
    for (const { spec, changedAtMs } of ended.values())
      if (spec.provider === provider && changedAtMs > sinceMs) return true;
    return false;
  }

  private async list(name: string, provider: Provider, watch: ProviderWatch): Promise<void> {
    const { clock, log } = this.ports.host;
    let lingering: Instance[] = [];
    watch.dueAtMs = Infinity;
    try {
      const listing = await callProvider(this.ports, name, (_, abandoned) => provider.list(abandoned));
      const found = reconcileListing(
        this.writer.fleet,
        { name, listLagMs: provider.listLagMs },
        listing,
        watch.mismatches,
        clock.now(),
      );
      this.writer.record('list', found.facts);
      lingering = found.lingering;
      watch.mismatches = found.mismatches;
      watch.gone = found.gone;
      watch.problem = undefined;
    } catch (error) {
      if (!watch.problem) log.warn({ provider: name, reason: reasonOf(error) }, 'cannot list instances');
      watch.problem = `listing fails: ${reasonOf(error)}`;
    }
    watch.tried = true;
    watch.dueAtMs = clock.elapsedMs() + (watch.hurried ? 0 : provider.listEveryMs);
    watch.hurried = false;
    this.listed(lingering);
  }
}
