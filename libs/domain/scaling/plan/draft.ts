import type { Resources } from '#contracts';
import type { NodeInfo } from '../../fit/index.js';
import { Fitter } from './fitter.js';
import { renamed, type Mould } from './moulds.js';
import { pack } from './pack.js';
import { PlannedDevices } from './planned-devices.js';
import { Room } from './room.js';
import type { Packing } from './round.js';
import type { Situation, Supply } from './supply.js';
import type { Portion, Want } from './wants.js';
import type { Work } from './work.js';

/** What one draft may spend on finding a cheaper mix, and on everything. */
const POLISH_STEPS = 40_000;
const MOST_STEPS = 3_000_000;

/** `count` of a want on each of these nodes. */
export interface Seats {
  readonly nodes: readonly string[];
  readonly count: number;
}

export interface Launch {
  readonly supply: Supply;
  readonly count: number;
  /** The first work that they are for. Without any, they make up the minimum. */
  readonly work?: Work | undefined;
}

/** One way to seat the waiting work, as it is being drawn up. */
export class Draft {
  readonly room: Room;
  readonly fitter: Fitter;
  readonly launches: Launch[] = [];
  /** Nodes that boot or are yet to be launched. */
  readonly coming = new Map<string, Supply>();
  /** In the order of each want's owners. A want that was not reached has no entry. */
  readonly seats = new Map<Want, Seats[]>();
  readonly spare = new Map<Mould, number>();
  /** Whether anything will look at the room that planned nodes have left. */
  keepsRoom = true;
  private readonly byMould: Map<Mould, Supply>;

  constructor(
    { cluster, experience }: Situation,
    readonly supplies: readonly Supply[],
    present: readonly NodeInfo[],
    least: Resources,
  ) {
    this.byMould = new Map(supplies.map((supply) => [supply.mould, supply]));
    const moulds = new Map(supplies.map(({ mould }) => [mould.vacancy.name, mould]));
    const mouldOf = (node: string): Mould | undefined => moulds.get(node) ?? this.coming.get(node)?.mould;
    this.fitter = new Fitter(new PlannedDevices(cluster, mouldOf, experience.hardClaims));
    this.room = new Room(least);
    for (const vacancy of present) this.room.set(vacancy);
    for (const supply of supplies) {
      this.spare.set(supply.mould, supply.spare);
      for (const node of supply.booting) this.expect(node, supply, supply.mould.vacancy);
      const lacking = supply.problem ? 0 : Math.min(supply.lacking, supply.spare);
      if (lacking > 0) this.launch(supply.mould, lacking, supply.mould.vacancy);
    }
  }

  get isExhausted(): boolean {
    return this.room.isExhausted || this.fitter.steps > MOST_STEPS;
  }

  /** Types that can be launched now come first. The others are planned with, so that their work keeps its nodes. */
  tiers(): Mould[][] {
    const usable = this.supplies.filter(({ mould }) => this.spare.get(mould));
    return [false, true].map((held) =>
      usable.filter(({ problem }) => !!problem === held).map(({ mould }) => mould),
    );
  }

  /** New nodes for the portions. Nothing is planned until `adopt`. */
  pack(portions: readonly Portion[], mostPerNode: number): Packing {
    let packing: Packing = { batches: [], unserved: [...portions], cost: 0 };
    for (const moulds of this.tiers()) {
      if (moulds.length === 0 || packing.unserved.length === 0) continue;
      const steps = (POLISH_STEPS - this.fitter.steps) / (this.keepsRoom ? 4 : 1);
      const more = pack(this.fitter, packing.unserved, { moulds, spare: this.spare, mostPerNode, steps });
      packing = { ...more, batches: packing.batches.concat(more.batches), cost: packing.cost + more.cost };
    }
    return packing;
  }

  adopt({ batches }: Packing): void {
    for (const { mould, nodes: count, seated, rest } of batches) {
      // The devices that claims took were those of the mould, and were given back.
      const left = seated.some(({ item }) => item.want.demand.claims) ? { ...rest, inventory: 0 } : rest;
      const nodes = this.launch(mould, count, left, seated[0]?.item.want.owners[0]?.work);
      for (const { item, count } of seated) this.seat(item.want, { nodes, count });
    }
  }

  seat(want: Want, seats: Seats): void {
    const known = this.seats.get(want);
    if (known) known.push(seats);
    else this.seats.set(want, [seats]);
  }

  /** Plans nodes that each have `left` free, and returns their names. */
  launch(mould: Mould, count: number, left: NodeInfo, work?: Work): string[] {
    const supply = this.byMould.get(mould);
    if (!supply) return [];
    this.launches.push({ supply, count, work });
    this.spare.set(mould, (this.spare.get(mould) ?? 0) - count);
    const nodes = Array.from({ length: count }, (_, at) => `${mould.type.name}/${this.coming.size + at}`);
    for (const node of nodes) this.expect(node, supply, left);
    return nodes;
  }

  private expect(node: string, supply: Supply, vacancy: NodeInfo): void {
    this.coming.set(node, supply);
    if (this.keepsRoom) this.room.set(renamed(vacancy, node));
  }
}
