import type { DeviceNodeSelection, NodeRequirement } from '#contracts';
import type { DeviceNode } from './device.js';

function holds({ operator, values = [] }: NodeRequirement, value: string | undefined): boolean {
  switch (operator) {
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Gt':
    case 'Lt':
      if (!/^-?\d+$/.test(value ?? '')) return false;
      return operator === 'Gt' ? Number(value) > Number(values[0]) : Number(value) < Number(values[0]);
  }
}

export function reaches(node: DeviceNode, selection: DeviceNodeSelection): boolean {
  if (selection.nodeName !== undefined) return selection.nodeName === node.name;
  if (!selection.nodeSelector) return selection.allNodes === true;
  const label = (key: string): string | undefined =>
    Object.hasOwn(node.labels, key) ? node.labels[key] : undefined;
  // As in Kubernetes, a term that requires nothing matches no node.
  return selection.nodeSelector.nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((requirement) => holds(requirement, label(requirement.key))) &&
      matchFields.every((requirement) => holds(requirement, node.name)),
  );
}
