import { NODE_NAME_LABEL, type NodeOffer, type NodeType } from '#contracts';
import type { NodeInfo } from '../../fit/index.js';
import { labelsOfType } from '../../cluster/index.js';
import { slicesOfType } from '../../scheduling/index.js';

/** What a worker takes unless it is told otherwise. */
const DEFAULT_MAX_TASKS = 1024;

/** What a node of some type brings. */
export type Sample = Omit<NodeOffer, 'address'> & Pick<NodeInfo, 'gpus' | 'withheldBytes'>;

/** A node type as the planner sees it. */
export interface Mould {
  readonly type: NodeType;
  readonly sample: Sample;
  /** An empty node, under a name that no real one can have. */
  readonly vacancy: NodeInfo;
  /** The price, and a trifle for size, so that of types with one price or none the smaller is chosen. */
  readonly cost: number;
}

export function declaredSample(type: NodeType): Sample {
  const { count = 0, model = '', memoryBytes = 0 } = type.gpus ?? {};
  return {
    resources: type.resources,
    labels: labelsOfType(type),
    maxTasks: DEFAULT_MAX_TASKS,
    slices: slicesOfType(type),
    gpus: Array.from({ length: count }, (_, index) => ({ index, model, memoryBytes, freeMillis: 1000 })),
  };
}

export function renamed(vacancy: NodeInfo, node: string): NodeInfo {
  return { ...vacancy, name: node, labels: { ...vacancy.labels, [NODE_NAME_LABEL]: node } };
}

export function mouldOf(type: NodeType, sample: Sample): Mould {
  const { resources: free, labels, maxTasks: freeTasks, gpus, withheldBytes } = sample;
  const node = `${type.name}/new`;
  const size = 0.1 + free.cpuMillis / 1000 + free.memoryBytes / 2 ** 33 + 16 * gpus.length;
  // Whether the node reaches any device is left to the search.
  const vacancy = renamed({ name: node, labels, free, freeTasks, gpus, withheldBytes, inventory: 1 }, node);
  return { type, sample, vacancy, cost: type.pricePerHour + size * 1e-7 };
}
