// Partitions and features are labels of nodes.
import type { BerthClient, NodeSummary } from '#client';
import { NODE_NAME_LABEL, own, type SelectorTerm } from '#contracts';

export const CLUSTER_NAME = 'berth';
export const PARTITION_LABEL = 'partition';
/** It has every node. */
export const DEFAULT_PARTITION = 'all';

export async function listNodes(client: BerthClient): Promise<NodeSummary[]> {
  const nodes: NodeSummary[] = [];
  for await (const node of client.nodes({ limit: 1000 })) if (node.state !== 'RETIRED') nodes.push(node);
  return nodes;
}

export function partitionsOfNode({ labels }: NodeSummary): string[] {
  return [...new Set([DEFAULT_PARTITION, labels[PARTITION_LABEL] || DEFAULT_PARTITION])];
}

export function partitionsOfJob(selector: readonly SelectorTerm[] = []): string[] {
  const term = selector.find(({ key, operator }) => key === PARTITION_LABEL && operator === 'in');
  return term?.values ?? [DEFAULT_PARTITION];
}

/** Each label stands for a feature: its value, or its key if the value is `true`. */
export function featuresOf({ labels }: NodeSummary): { feature: string; key: string; value: string }[] {
  return Object.entries(labels)
    .filter(([key, value]) => key !== PARTITION_LABEL && value !== '' && value !== 'false')
    .map(([key, value]) => ({ feature: value === 'true' ? key : value, key, value }));
}

export function isSelected({ name, labels }: NodeSummary, selector: readonly SelectorTerm[]): boolean {
  return selector.every(({ key, operator, values }) => {
    const value = key === NODE_NAME_LABEL ? name : own(labels, key);
    return (value !== undefined && values.includes(value)) === (operator === 'in');
  });
}
