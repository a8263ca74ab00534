import type { GpuRequest } from '#contracts';
import { matchesGpu } from '../devices/index.js';
import { type GpuInfo, WHOLE_GPU_MILLIS } from '../fit/index.js';
import { BestFitList, bisect, type Size } from './best-fit-list.js';
import type { Shape } from './shape.js';

/** Best fit counts this much memory as a thousandth of a core: 4 GiB a core, as on general-purpose machines. */
const BYTES_PER_CPU_MILLI = 2 ** 32 / 1000;

export interface FreeCapacity {
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  /** Every GPU of the node, the full ones too: they tell how common each model is. */
  readonly gpus: readonly GpuInfo[];
  /** Nothing runs here. A busy node that is as good goes first, so that this one can be scaled down. */
  readonly idle?: boolean;
}

/** What a request can tell GPUs apart by. One object stands for each type, so types compare by identity. */
export class GpuType {
  readonly key: string;
  /** How many the cluster has. */
  count = 0;
  private lastRequest: GpuRequest | undefined;
  private lastMatched = false;

  constructor(
    readonly model: string,
    readonly memoryBytes: number,
  ) {
    this.key = `${memoryBytes} ${model.length} ${model}`;
  }

  /** Remembers its last answer, since one ranking asks the same of a few types thousands of times. */
  matches(request: GpuRequest): boolean {
    if (request !== this.lastRequest) this.lastMatched = matchesGpu(this, request);
    this.lastRequest = request;
    return this.lastMatched;
  }
}

/** The positions of a class's GPUs of one type: from `start` up to, but not including, `end`. */
interface GpuRange {
  readonly type: GpuType;
  readonly start: number;
  readonly end: number;
}

/** Nodes with equal free capacity, but for the numbering of GPUs. A class that empties is never used again. */
export interface EquivalenceClass {
  /** Rises with each new class. */
  readonly id: number;
  readonly key: string;
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  /** Cores and memory as one number, for best fit. */
  readonly size: number;
  readonly idle: boolean;
  /** What each GPU has free, by type and then the fullest first. */
  readonly freeMillis: readonly number[];
  readonly gpuRanges: readonly GpuRange[];
  /** The most that any one GPU has free, and how many are untouched: enough to turn down most shapes. */
  readonly largestFreeMillis: number;
  readonly wholeGpus: number;
  readonly members: Member[];
  /** Remembered by the scorer that is named beside it. */
  usableMillis: number;
  scorer: object | undefined;
}

interface Member {
  readonly node: string;
  /** The node's GPU indexes, in the order in which its class lists the GPUs. */
  readonly gpuIndexes: readonly number[];
  readonly nodeClass: EquivalenceClass;
  position: number;
}

export const hasNodes = ({ members }: EquivalenceClass): boolean => members.length > 0;

const sizeOf = ({ cpuMillis, memoryBytes }: Size): number => cpuMillis + memoryBytes / BYTES_PER_CPU_MILLI;

/** Busy before idle, then the least free capacity first. No two classes tie. */
export function compareBestFit(a: EquivalenceClass, b: EquivalenceClass): number {
  return Number(a.idle) - Number(b.idle) || a.size - b.size || a.id - b.id;
}

/** Groups nodes by their free capacity, so that equal nodes are scored once. */
export class EquivalenceClasses {
  /** Oldest first, so that a reader can ask for those it has not seen. Up to a fifth are classes that emptied. */
  withGpus: EquivalenceClass[] = [];
  lastId = 0;
  readonly gpuTypes: GpuType[] = [];
  /** In best-fit order, which is the same for every shape. */
  private readonly withoutGpus = new BestFitList(compareBestFit);
  private readonly byKey = new Map<string, EquivalenceClass>();
  private readonly members = new Map<string, Member>();

  set(node: string, free: FreeCapacity): void {
    const gpus = free.gpus.map((gpu) => ({ gpu, type: this.countGpu(gpu) }));
    gpus.sort((a, b) => {
      if (a.type !== b.type) return a.type.key < b.type.key ? -1 : 1;
      return a.gpu.freeMillis - b.gpu.freeMillis || a.gpu.index - b.gpu.index;
    });
    const nodeClass = this.classOf(free, gpus);
    const gpuIndexes = gpus.map(({ gpu }) => gpu.index);
    const member = { node, gpuIndexes, nodeClass, position: nodeClass.members.length };
    // Joining before leaving keeps a class, and every score of it, alive when the node has not changed.
    nodeClass.members.push(member);
    this.leave(node);
    this.members.set(node, member);
  }

  delete(node: string): void {
    this.leave(node);
    this.members.delete(node);
  }

  /** The best class without GPUs that has the shape's cores and memory, or the next after `previous`. */
  nextWithoutGpus(shape: Shape, previous?: EquivalenceClass): EquivalenceClass | undefined {
    const size = sizeOf(shape);
    return this.withoutGpus.firstWith(shape, (it) =>
      previous ? compareBestFit(it, previous) > 0 : it.idle || it.size >= size,
    );
  }

  /** Where in `withGpus` the classes made after this id begin. */
  positionAfter(id: number): number {
    return bisect(this.withGpus, (it) => it.id > id);
  }

  /** An upper bound on how many classes with GPUs, and with nodes, were made after this id. */
  countAfter(id: number): number {
    return Math.min(this.countWithGpus(), this.withGpus.length - this.positionAfter(id));
  }

  private countWithGpus(): number {
    return this.byKey.size - this.withoutGpus.length;
  }

  private countGpu({ model, memoryBytes }: GpuInfo): GpuType {
    let type = this.gpuTypes.find((it) => it.model === model && it.memoryBytes === memoryBytes);
    if (!type) {
      type = new GpuType(model, memoryBytes);
      this.gpuTypes.push(type);
    }
    type.count += 1;
    return type;
  }

  private classOf(free: FreeCapacity, gpus: readonly { gpu: GpuInfo; type: GpuType }[]): EquivalenceClass {
    const { cpuMillis, memoryBytes, idle = false } = free;
    const freeMillis = gpus.map(({ gpu }) => gpu.freeMillis);
    const gpuRanges: GpuRange[] = [];
    let key = `${cpuMillis} ${memoryBytes} ${idle}`;
    for (const [position, { gpu, type }] of gpus.entries()) {
      key += ` ${gpu.freeMillis}`;
      if (gpus[position + 1]?.type === type) continue;
      gpuRanges.push({ type, start: gpuRanges.at(-1)?.end ?? 0, end: position + 1 });
      key += `:${type.key};`;
    }
    const known = this.byKey.get(key);
    if (known) return known;
    this.lastId += 1;
    const created: EquivalenceClass = {
      id: this.lastId,
      key,
      cpuMillis,
      memoryBytes,
      size: sizeOf(free),
      idle,
      freeMillis,
      gpuRanges,
      largestFreeMillis: Math.max(0, ...freeMillis),
      wholeGpus: freeMillis.filter((millis) => millis >= WHOLE_GPU_MILLIS).length,
      members: [],
      usableMillis: 0,
      scorer: undefined,
    };
    this.byKey.set(key, created);
    if (gpus.length > 0) this.withGpus.push(created);
    else this.withoutGpus.add(created);
    return created;
  }

  private leave(node: string): void {
    const member = this.members.get(node);
    if (!member) return;
    const { members, gpuRanges, key } = member.nodeClass;
    const last = members.pop();
    if (last && last !== member) {
      last.position = member.position;
      members[member.position] = last;
    }
    for (const { type, start, end } of gpuRanges) {
      type.count -= end - start;
      if (type.count === 0) this.gpuTypes.splice(this.gpuTypes.indexOf(type), 1);
    }
    if (members.length > 0) return;
    this.byKey.delete(key);
    if (gpuRanges.length === 0) this.withoutGpus.delete(member.nodeClass);
    else if (this.withGpus.length > 1.25 * this.countWithGpus())
      this.withGpus = this.withGpus.filter(hasNodes);
  }
}
