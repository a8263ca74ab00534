import type { Demand, DeviceGrant } from '#contracts';
import type { Cluster } from '../../cluster/index.js';
import { allocate, deviceProblem } from '../../devices/allocator/index.js';
import { DeviceBooks, type DeviceNode } from '../../devices/index.js';
import { demandKey, type Cause, type DeviceChooser, type NodeInfo } from '../../fit/index.js';
import { slicesOn } from '../../scheduling/index.js';
import type { Mould } from './moulds.js';

/** About a fifth of a second. A plan may run out twice; after that, claims wait for the next plan. */
const SEARCH_STEPS = 200_000;
const MOST_GIVE_UPS = 2;

const poolOf = ({ driver, pool }: Pick<DeviceGrant, 'driver' | 'pool'>): string => `${driver} ${pool}`;

/** The scheduler's device search, over present nodes and those that do not exist yet. It changes no real books. */
export class PlannedDevices implements DeviceChooser {
  private giveUps = 0;
  private scratch: DeviceBooks | undefined;
  private readonly plannedPools = new Set<string>();
  private readonly taken = new Map<string, Set<DeviceGrant>>();

  constructor(
    private readonly cluster: Cluster,
    /** Of a node that is not in the ledger. */
    private readonly mouldOf: (node: string) => Mould | undefined,
    private readonly hardClaims: Set<string>,
  ) {}

  choose({ name, labels }: NodeInfo, demand: Demand, preferGpus: readonly number[]): DeviceGrant[] | Cause {
    if (this.isHard(demand)) return 'timed-out';
    const node = { name, labels };
    const books = this.booksFor(node);
    const pools = new Set(books.inventoryOf(node).devices.map(poolOf));
    const alsoTaken = [...pools].flatMap((pool) => [...(this.taken.get(pool) ?? [])]);
    const problem = deviceProblem(books, this.cluster.deviceClasses, node, demand, { preferGpus, alsoTaken });
    const allocation = allocate(problem, { maxSteps: SEARCH_STEPS });
    if (allocation.verdict === 'allocated') return allocation.grants;
    if (allocation.verdict !== 'stopped') return allocation.verdict === 'error' ? 'device-error' : 'devices';
    this.giveUps++;
    this.hardClaims.add(demandKey(demand));
    return 'timed-out';
  }

  /** Whether the search was given up, so that nobody knows if more nodes would help. */
  isHard(demand: Demand): boolean {
    return !!demand.claims && (this.giveUps >= MOST_GIVE_UPS || this.hardClaims.has(demandKey(demand)));
  }

  take(grants: readonly DeviceGrant[]): void {
    for (const grant of grants)
      this.taken.set(poolOf(grant), (this.taken.get(poolOf(grant)) ?? new Set()).add(grant));
  }

  release(grants: readonly DeviceGrant[]): void {
    for (const grant of grants) this.taken.get(poolOf(grant))?.delete(grant);
  }

  /** Of a grant on a planned node: whether the device is not that node's own. */
  isShared(grant: DeviceGrant): boolean {
    return !this.plannedPools.has(poolOf(grant));
  }

  private booksFor({ name }: DeviceNode): DeviceBooks {
    const mould = this.mouldOf(name);
    if (!mould) return this.cluster.devices;
    this.scratch ??= this.sharedBooks();
    if (!this.scratch.source(name)) {
      const slices = slicesOn(name, mould.sample.slices ?? []);
      for (const { spec } of slices)
        this.plannedPools.add(poolOf({ driver: spec.driver, pool: spec.pool.name }));
      this.scratch.publish(name, slices, 1);
    }
    return this.scratch;
  }

  /** The devices that a new node may reach beside its own, and what is held of them. */
  private sharedBooks(): DeviceBooks {
    const books = new DeviceBooks();
    const shared = [...this.cluster.devices.sources()].filter(({ slices }) =>
      slices.some(({ spec }) => !spec.nodeName),
    );
    for (const { source, slices, version } of shared) books.publish(source, slices, version);
    for (const { attempts, bundles } of shared.length > 0 ? this.cluster.nodes.values() : []) {
      for (const { devices = [] } of bundles) books.take(devices);
      for (const { placed, bundle } of attempts) if (!bundle) books.take(placed.devices ?? []);
    }
    return books;
  }
}
