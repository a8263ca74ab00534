import { counted, formatBytes, formatMillis, GPU_DRIVER, NODE_NAME_LABEL } from '#contracts';
import { gpuAttributes } from '#domain/devices';
import { offerOf, type NodeOutline, type PastNode } from '#domain/whatif';

export const MAX_NODES = 100_000;
export const MAX_NODE_GPUS = 128;
export const MAX_POOL_CORES = 1e9;
export const UNKNOWN_MODEL = 'unknown';

const SHOWN_MODELS = 4;

export interface NodeShape extends NodeOutline {
  pricePerHour?: number;
}

export function nodeOf(name: string, { pricePerHour, ...outline }: NodeShape): PastNode {
  return { name, offer: offerOf(name, outline), pricePerHour };
}

/** An SWF log knows only how many processors there are, so they are all one node. */
export function poolOf(cpuMillis: number, pricePerHour?: number): PastNode {
  return nodeOf('pool', { cpuMillis, memoryBytes: 0, pricePerHour });
}

export function shapeOf({ offer: { resources, labels, slices = [] }, pricePerHour }: PastNode): NodeShape {
  const gpus = slices.flatMap(({ spec: { driver, devices = [] } }) =>
    driver === GPU_DRIVER ? devices.flatMap((device) => gpuAttributes(driver, device) ?? []) : [],
  );
  return {
    ...resources,
    gpus: gpus.map(({ model }) => model),
    gpuMemoryBytes: gpus[0]?.memoryBytes,
    labels: Object.fromEntries(Object.entries(labels).filter(([key]) => key !== NODE_NAME_LABEL)),
    pricePerHour,
  };
}

/** One for each name: a node that left and came back is in a history twice. */
export function distinctNodes(nodes: readonly PastNode[]): PastNode[] {
  return [...new Map(nodes.map((node) => [node.name, node])).values()];
}

/** The commonest first. */
export function tally(texts: Iterable<string>): [text: string, count: number][] {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

export function formatCores(cpuMillis: number, noun = 'core'): string {
  return counted(Number(formatMillis(cpuMillis)), noun);
}

/** Such as "2 nodes (in all 128 cores, 1Ti of memory, 16 H100 GPUs)". */
export function describeFleet(nodes: readonly PastNode[]): string {
  const shapes = distinctNodes(nodes).map(shapeOf);
  const sumOf = (amount: (shape: NodeShape) => number): number =>
    shapes.reduce((sum, shape) => sum + amount(shape), 0);
  const memoryBytes = sumOf((shape) => shape.memoryBytes);
  const gpus = shapes.flatMap((shape) => shape.gpus ?? []);
  const models = tally(gpus.filter((model) => model !== UNKNOWN_MODEL)).slice(0, SHOWN_MODELS);
  const others = models.reduce((left, [, count]) => left - count, gpus.length);
  const parts = [
    formatCores(sumOf((shape) => shape.cpuMillis)),
    ...(memoryBytes > 0 ? [`${formatBytes(memoryBytes)} of memory`] : []),
    ...models.map(([model, count]) => counted(count, `${model} GPU`)),
    ...(others > 0 ? [counted(others, models.length > 0 ? 'other GPU' : 'GPU')] : []),
  ];
  return `${counted(shapes.length, 'node')} (${shapes.length > 1 ? 'in all ' : ''}${parts.join(', ')})`;
}
