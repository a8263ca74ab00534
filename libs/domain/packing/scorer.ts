import type { GpuRequest } from '#contracts';
import { WHOLE_GPU_MILLIS } from '../fit/index.js';
import { compareBestFit, type EquivalenceClass, type GpuType, hasNodes } from './equivalence-classes.js';
import type { Shape } from './shape.js';

/** A shape that few GPUs can serve weighs more on each of them, which keeps other work off scarce models. */
const SCARCITY_POWER = 0.75;
/** Small shapes weigh more, because only they can use what is left when the cluster is nearly full. */
const SIZE_POWER = 0.5;
/** A score costs a step for each shape, so shapes lighter than this fraction of all are merged. */
const MIN_WEIGHT_FRACTION = 1 / 128;
/** Scores are rounded to this, so that floating-point noise does not decide between equals. */
const SCORE_STEP_MILLIS = 2 ** -10;
const NOTHING: Shape = { cpuMillis: 0, memoryBytes: 0 };

/** The best way to put one shape on the nodes of one class. */
export interface ScoredClass {
  readonly nodeClass: EquivalenceClass;
  /** The GPUs to take, as positions among all those of the class. */
  readonly gpuPositions: readonly number[];
  /** How much usable GPU the node loses. Less is better. */
  readonly score: number;
}

/** A shape of the workload, as one type of GPU sees it. */
interface WeightedShape {
  readonly count: number;
  readonly shareMillis: number;
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  readonly weight: number;
}

/** The default placement order: negative when `a` is better. No two classes tie. */
export function compareScores(a: ScoredClass, b: ScoredClass): number {
  return a.score - b.score || compareBestFit(a.nodeClass, b.nodeClass);
}

/** Scores placements against one target workload, on a cluster with these fractions of each type of GPU. */
export class Scorer {
  private readonly shapesByType = new Map<GpuType, WeightedShape[]>();

  constructor(
    readonly workload: ReadonlyMap<Shape, number>,
    readonly gpuTypes: ReadonlyMap<GpuType, number>,
  ) {
    const types = [...gpuTypes].map(([type, fraction]) => ({
      type,
      fraction,
      shapes: [] as WeightedShape[],
    }));
    for (const [{ cpuMillis, memoryBytes, gpu }, popularity] of workload) {
      if (!gpu) continue;
      const { count, shareMillis } = gpu;
      const matching = types.filter(({ type }) => type.matches(gpu));
      const available = matching.reduce((sum, { fraction }) => sum + fraction, 0);
      const size = (count * shareMillis) / WHOLE_GPU_MILLIS;
      const weight = popularity / available ** SCARCITY_POWER / size ** SIZE_POWER;
      for (const { shapes } of matching) shapes.push({ count, shareMillis, cpuMillis, memoryBytes, weight });
    }
    for (const { type, shapes } of types) this.shapesByType.set(type, mergeLight(shapes));
  }

  /** Nothing if the shape does not fit, or the class has emptied. */
  score(nodeClass: EquivalenceClass, shape: Shape): ScoredClass | undefined {
    if (!mayFit(nodeClass, shape) || !hasNodes(nodeClass)) return undefined;
    if (nodeClass.scorer !== this) nodeClass.usableMillis = this.usableAfter(nodeClass, NOTHING, []);
    nodeClass.scorer = this;
    let best: ScoredClass | undefined;
    for (const gpuPositions of shape.gpu ? gpuChoices(nodeClass, shape.gpu) : [[]]) {
      const after = this.usableAfter(nodeClass, shape, gpuPositions);
      const score = Math.round((nodeClass.usableMillis - after) / SCORE_STEP_MILLIS);
      if (!best || score < best.score) best = { nodeClass, gpuPositions, score };
    }
    return best;
  }

  /**
   * The free GPU that the workload can be expected to use once the task is placed. For each shape it averages two
   * measures: the GPU that is not in fragments too small for it, and the GPU that as many copies of it as the
   * node can hold would take.
   */
  private usableAfter(nodeClass: EquivalenceClass, task: Shape, gpuPositions: readonly number[]): number {
    const cpuMillis = nodeClass.cpuMillis - task.cpuMillis;
    const memoryBytes = nodeClass.memoryBytes - task.memoryBytes;
    const freeMillis = nodeClass.freeMillis.slice();
    for (const at of gpuPositions) freeMillis[at] = (freeMillis[at] ?? 0) - (task.gpu?.shareMillis ?? 0);
    let usable = 0;
    for (const { type, start, end } of nodeClass.gpuRanges) {
      let shareMillis = 0;
      let unfragmentedMillis = 0;
      let shares = 0;
      for (const shape of this.shapesByType.get(type) ?? []) {
        if (shape.cpuMillis > cpuMillis || shape.memoryBytes > memoryBytes) continue;
        if (shape.shareMillis !== shareMillis) {
          shareMillis = shape.shareMillis;
          unfragmentedMillis = 0;
          shares = 0;
          for (let at = start; at < end; at++) {
            const free = freeMillis[at] ?? 0;
            if (free < shareMillis) continue;
            unfragmentedMillis += free;
            shares += Math.floor(free / shareMillis);
          }
        }
        // The shapes ask for ever more GPU, since only a request for one GPU can be for a part of it.
        if (shares < shape.count) break;
        let copies = shape.count === 1 ? shares : Math.floor(shares / shape.count);
        if (copies * shape.cpuMillis > cpuMillis) copies = Math.floor(cpuMillis / shape.cpuMillis);
        if (copies * shape.memoryBytes > memoryBytes) copies = Math.floor(memoryBytes / shape.memoryBytes);
        usable += (shape.weight * (unfragmentedMillis + copies * shape.count * shareMillis)) / 2;
      }
    }
    return usable;
  }
}

/** True of every class that the shape fits, and of few others. Fast, since little fits in a full cluster. */
function mayFit(nodeClass: EquivalenceClass, { cpuMillis, memoryBytes, gpu }: Shape): boolean {
  if (gpu && nodeClass.largestFreeMillis < gpu.shareMillis) return false;
  if (gpu?.shareMillis === WHOLE_GPU_MILLIS && nodeClass.wholeGpus < gpu.count) return false;
  if (nodeClass.cpuMillis < cpuMillis || nodeClass.memoryBytes < memoryBytes) return false;
  if (!gpu || (!gpu.models && !gpu.memoryBytes)) return true;
  for (const { type } of nodeClass.gpuRanges) if (type.matches(gpu)) return true;
  return false;
}

/** Runs of `count` GPUs that can serve the request: one from each GPU that differs from the one before. */
function gpuChoices({ gpuRanges, freeMillis }: EquivalenceClass, request: GpuRequest): number[][] {
  const usable: number[] = [];
  const starts: number[] = [];
  for (const { type, start, end } of gpuRanges) {
    if (!type.matches(request)) continue;
    for (let at = start; at < end; at++) {
      if ((freeMillis[at] ?? 0) < request.shareMillis) continue;
      if (at === start || freeMillis[at] !== freeMillis[at - 1]) starts.push(usable.length);
      usable.push(at);
    }
  }
  const lastStart = usable.length - request.count;
  if (lastStart < 0) return [];
  return starts.map((start) => usable.slice(Math.min(start, lastStart), start + request.count));
}

/** The shapes in order, each run of light neighbours replaced by its heaviest, with the weight of the run. */
function mergeLight(shapes: WeightedShape[]): WeightedShape[] {
  const compare = (a: WeightedShape, b: WeightedShape): number =>
    a.count - b.count ||
    a.shareMillis - b.shareMillis ||
    a.cpuMillis - b.cpuMillis ||
    a.memoryBytes - b.memoryBytes;
  const minWeight = shapes.reduce((sum, { weight }) => sum + weight, 0) * MIN_WEIGHT_FRACTION;
  const runs: { heaviest: WeightedShape; weight: number }[] = [];
  for (const shape of shapes.sort(compare)) {
    const run = runs.at(-1);
    const bothLight = run && run.weight < minWeight && shape.weight < minWeight;
    if (run?.heaviest.count === shape.count && (bothLight || compare(run.heaviest, shape) === 0)) {
      run.weight += shape.weight;
      if (shape.weight > run.heaviest.weight) run.heaviest = shape;
    } else runs.push({ heaviest: shape, weight: shape.weight });
  }
  return runs.map(({ heaviest, weight }) => ({ ...heaviest, weight }));
}
