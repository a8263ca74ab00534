import type { Candidate } from '../fit/index.js';
import { EquivalenceClasses, type FreeCapacity } from './equivalence-classes.js';
import { GpuRanking } from './gpu-ranking.js';
import type { ScoredClass } from './scorer.js';
import type { Shape } from './shape.js';
import { Workload } from './workload.js';

/**
 * Ranks nodes for a task, after Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023). Best fit alone
 * leaves GPUs that no task can use: in fragments too small, or beside too few cores. So the index learns a target
 * workload from the shapes submitted so far (`Workload`), works out how much of a node's free GPU that workload
 * could use, and scores a placement by how much of this the node loses (`Scorer`). The least loss wins, and best
 * fit breaks ties. Three things make it fast. Nodes with equal free capacity are scored once
 * (`EquivalenceClasses`). Each shape keeps its best classes, and scores only those that are new (`Shortlist`).
 * When even that costs too much, it scores a sample (`GpuRanking`). The same calls give the same answers.
 */
export class PackingIndex {
  private readonly classes = new EquivalenceClasses();
  private readonly workload = new Workload();
  private readonly gpuRanking = new GpuRanking(this.classes);
  private changes = 0;

  set(node: string, free: FreeCapacity): void {
    this.changes += 1;
    this.classes.set(node, free);
  }

  delete(node: string): void {
    this.changes += 1;
    this.classes.delete(node);
  }

  /** Notes that `count` tasks of this shape were submitted together. Call it once a job. */
  learn(shape: Shape, count = 1): void {
    this.workload.learn(shape, count);
  }

  /** Every node where the shape fits, best first, lazily. After `set` or `delete`, call it again. */
  *ranked(shape: Shape): Generator<Candidate, void, undefined> {
    const changes = this.changes;
    for (const { nodeClass, gpuPositions } of this.rankedClasses(shape))
      for (const { node, gpuIndexes } of nodeClass.members) {
        yield { node, gpus: gpuIndexes.filter((_, at) => gpuPositions.includes(at)).sort((a, b) => a - b) };
        if (changes !== this.changes) throw new Error('the index changed under a ranking; rank again');
      }
  }

  /** Work without GPUs goes to a node with them only when it fits on no other. */
  private *rankedClasses(shape: Shape): Generator<Omit<ScoredClass, 'score'>, void, undefined> {
    let nodeClass = shape.gpu ? undefined : this.classes.nextWithoutGpus(shape);
    while (nodeClass) {
      yield { nodeClass, gpuPositions: [] };
      nodeClass = this.classes.nextWithoutGpus(shape, nodeClass);
    }
    if (this.classes.withGpus.length > 0)
      yield* this.gpuRanking.ranked(shape, this.workload.scorer(this.classes.gpuTypes));
  }
}
