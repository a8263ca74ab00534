import { Arrivals } from './arrivals.js';
import type { Room, RoomGpu } from './room.js';
import { WHOLE_GPU_MILLIS } from './shape.js';
import { type Stock, Supply } from './supply.js';
import { Tightest } from './tightest.js';

/** The GPUs of one kind in a room, the fullest first. */
export interface Pool {
  readonly kind: Stock;
  readonly freeMillis: readonly number[];
}

export interface Member {
  readonly node: string;
  /** The node's GPU indexes, in the order in which its class's pools list them. */
  readonly gpuIndexes: readonly number[];
  readonly roomClass: RoomClass;
  position: number;
}

/** Nodes whose rooms are equal but for the numbering of GPUs. A class that empties is never used again. */
export interface RoomClass {
  /** Rises with each new class. */
  readonly id: number;
  readonly key: string;
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  readonly idle: boolean;
  readonly pools: readonly Pool[];
  /** The most that any one GPU has free, and how many are untouched: enough to turn down most misfits. */
  readonly largestFreeMillis: number;
  readonly wholeGpus: number;
  readonly members: Member[];
  /** Remembered by the valuation that is named beside it. */
  worth: number;
  valuedBy?: object;
}

/** Groups nodes by room, so that equal rooms are scored once. */
export class RoomClasses {
  private readonly members = new Map<string, Member>();
  private readonly classes = new Map<string, RoomClass>();
  private lastId = 0;
  readonly withGpus = new Arrivals();
  readonly withoutGpus = new Tightest();
  readonly supply = new Supply();

  get nodeCount(): number {
    return this.members.size;
  }

  set(node: string, room: Room): void {
    const gpus = room.gpus.map((gpu) => ({ gpu, stock: this.supply.add(gpu) }));
    gpus.sort(
      (a, b) =>
        Number(a.stock.key > b.stock.key) - Number(a.stock.key < b.stock.key) ||
        a.gpu.freeMillis - b.gpu.freeMillis ||
        a.gpu.index - b.gpu.index,
    );
    const roomClass = this.classOf(room, gpus);
    const gpuIndexes = gpus.map(({ gpu }) => gpu.index);
    const member = { node, gpuIndexes, roomClass, position: roomClass.members.length };
    // Joining before leaving keeps a class, and every score of it, alive when the room has not changed.
    roomClass.members.push(member);
    const previous = this.members.get(node);
    if (previous) this.leave(previous);
    this.members.set(node, member);
  }

  delete(node: string): void {
    const member = this.members.get(node);
    if (member) this.leave(member);
    this.members.delete(node);
  }

  private classOf(room: Room, gpus: readonly { gpu: RoomGpu; stock: Stock }[]): RoomClass {
    const { cpuMillis, memoryBytes, idle = false } = room;
    const pools: { kind: Stock; freeMillis: number[] }[] = [];
    let key = `${cpuMillis} ${memoryBytes} ${idle}`;
    for (const { gpu, stock } of gpus) {
      if (pools.at(-1)?.kind !== stock) {
        pools.push({ kind: stock, freeMillis: [] });
        key += `;${stock.key}`;
      }
      pools.at(-1)?.freeMillis.push(gpu.freeMillis);
      key += ` ${gpu.freeMillis}`;
    }
    const known = this.classes.get(key);
    if (known) return known;
    const id = ++this.lastId;
    const created = {
      id,
      key,
      cpuMillis,
      memoryBytes,
      idle,
      pools,
      largestFreeMillis: gpus.reduce((largest, { gpu }) => Math.max(largest, gpu.freeMillis), 0),
      wholeGpus: gpus.filter(({ gpu }) => gpu.freeMillis >= WHOLE_GPU_MILLIS).length,
      members: [],
      worth: 0,
      valuedBy: undefined,
    };
    this.classes.set(key, created);
    (pools.length > 0 ? this.withGpus : this.withoutGpus).add(created);
    return created;
  }

  private leave(member: Member): void {
    const { members, pools, key } = member.roomClass;
    const last = members.pop();
    if (last && last !== member) {
      last.position = member.position;
      members[member.position] = last;
    }
    if (members.length === 0) {
      this.classes.delete(key);
      (pools.length > 0 ? this.withGpus : this.withoutGpus).remove(member.roomClass);
    }
    for (const pool of pools) this.supply.remove(pool.kind, pool.freeMillis.length);
  }
}
