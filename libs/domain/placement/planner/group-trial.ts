import type { Demand, DeviceGrant, Resources } from '#contracts';
import { addTo, type Bundle, type Cluster, devicesInUse, nothingUsed } from '../../cluster/index.js';
import type { Cause } from '../nodes/causes.js';
import { fitOn } from '../nodes/fit.js';
import { gpuMillisIn, remainder, type Spot, type Vacancy, withTask } from '../nodes/vacancy.js';
import type { Ask } from '../queue/ask.js';
import type { Trial } from '../solver/trial.js';
import type { Chooser } from './device-desk.js';

/** What proposals have taken of bundles, on top of the ledger. */
export type BundleOverlay = Map<Bundle, { readonly used: Resources; readonly devices: DeviceGrant[] }>;

export function bundlesOf(cluster: Cluster, { group = '', bundle }: Ask): readonly Bundle[] {
  const bundles = cluster.groups.get(group)?.bundles ?? [];
  return bundle === undefined ? bundles : bundles.slice(bundle, bundle + 1);
}

/** Seats tasks in a group's bundles. Resources and devices are the bundle's; the other filters ask its node. */
export class GroupTrial implements Trial {
  readonly changed = new Map<string, Vacancy>();
  readonly spots: Spot[] = [];
  steps = 0;
  private readonly seated: { bundle: Bundle; demand: Demand; before: Vacancy | undefined }[] = [];
  private readonly open = new Map<string, Set<Bundle>>();

  constructor(
    bundles: readonly Bundle[],
    private readonly vacancies: ReadonlyMap<string, Vacancy>,
    private readonly overlay: BundleOverlay,
    readonly chooser: Chooser,
  ) {
    for (const bundle of bundles) {
      const node = bundle.node?.name;
      if (node !== undefined) this.open.set(node, (this.open.get(node) ?? new Set<Bundle>()).add(bundle));
    }
  }

  candidates(): Iterable<string> {
    return this.open.keys();
  }

  fit(bundle: Bundle, node: Vacancy, demand: Demand): Spot | Cause {
    const proposed = this.overlay.get(bundle);
    const held = bundle.devices ?? [];
    const inUse = held.length > 0 ? [...devicesInUse(bundle), ...(proposed?.devices ?? [])] : [];
    const share: Vacancy = {
      ...node,
      free: this.freeIn(bundle),
      inventory: held.length > 0 ? node.inventory : 0,
      gpus: node.gpus.map((gpu) => ({
        ...gpu,
        freeMillis: gpuMillisIn(held, gpu.index) - gpuMillisIn(inUse, gpu.index),
      })),
    };
    const spot = fitOn(share, demand, { purpose: 'task' });
    if (typeof spot === 'string') return spot;
    if (!demand.gpu && !demand.claims) return { ...spot, bundle: bundle.index };
    const devices = this.chooser.choose(share, demand, spot.gpus, { held, inUse });
    return typeof devices === 'string' ? devices : { ...spot, bundle: bundle.index, devices };
  }

  take(node: string, demand: Demand): boolean {
    const vacancy = this.changed.get(node) ?? this.vacancies.get(node);
    const bundles = this.open.get(node);
    if (!vacancy || !bundles) return false;
    for (const bundle of bundles) {
      this.steps++;
      const spot = this.fit(bundle, vacancy, demand);
      if (typeof spot === 'string') {
        // A trial serves one demand, so what refuses it with nothing to undo is of no more use.
        if (this.spots.length === 0) bundles.delete(bundle);
        continue;
      }
      const proposed = this.overlay.get(bundle) ?? { used: nothingUsed(), devices: [] };
      this.overlay.set(bundle, proposed);
      addTo(proposed.used, demand);
      proposed.devices.push(...(spot.devices ?? []));
      this.spots.push(spot);
      this.seated.push({ bundle, demand, before: this.changed.get(node) });
      this.changed.set(node, withTask(vacancy));
      return true;
    }
    if (bundles.size === 0) this.open.delete(node);
    return false;
  }

  undo(): void {
    const [spot, seat] = [this.spots.pop(), this.seated.pop()];
    const proposed = seat && this.overlay.get(seat.bundle);
    if (!spot || !seat || !proposed) return;
    addTo(proposed.used, seat.demand, -1);
    proposed.devices.length -= spot.devices?.length ?? 0;
    if (seat.before) this.changed.set(spot.node, seat.before);
    else this.changed.delete(spot.node);
  }

  /** Leaves the seats in the overlay for good, and makes the trial ready for the next task. */
  keep(): void {
    this.spots.length = this.seated.length = 0;
    this.changed.clear();
  }

  free(node: string): Resources {
    const total = nothingUsed();
    for (const bundle of this.open.get(node) ?? []) addTo(total, this.freeIn(bundle));
    return total;
  }

  likeness(node: string): string {
    return node;
  }

  private freeIn(bundle: Bundle): Resources {
    const free = remainder(bundle.demand, bundle.used);
    const proposed = this.overlay.get(bundle);
    return proposed ? remainder(free, proposed.used) : free;
  }
}
