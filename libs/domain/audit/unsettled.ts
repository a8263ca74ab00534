import { NODE_NAME_LABEL, own, type Demand } from '#contracts';
import type { AuditedNode } from './nodes.js';
import type { AuditedJob } from './tasks.js';

function hasRoom(node: AuditedNode, demand: Demand): boolean {
  if (
    node.dead ||
    node.draining ||
    node.attempts >= node.offer.maxTasks ||
    demand.memoryBytes >= (node.withheldBytes ?? Infinity)
  )
    return false;
  const labels = { ...node.offer.labels, [NODE_NAME_LABEL]: node.name };
  if (
    demand.selector?.some(
      ({ key, operator, values }) =>
        values.some((value) => value === own(labels, key)) !== (operator === 'in'),
    )
  )
    return false;
  node.given.add(demand, 1);
  const excess = node.given.excess(node.offer.resources);
  node.given.add(demand, -1);
  return !excess;
}

/**
 * What a cluster at rest must not show: an idle worker that is paused, or a task that waits though it fits.
 * Only tasks whose fit the ledger alone decides are judged: no gang, group, device or memory that a view could veto.
 */
export function unsettled(nodes: AuditedNode[], waiting: Iterable<[string, AuditedJob]>): string[] {
  const found = nodes.flatMap(({ name, paused, attempts }) =>
    paused && attempts === 0 ? `node ${name} is idle and paused` : [],
  );
  for (const [id, { spec }] of waiting) {
    const { demand } = spec;
    if (spec.gang || spec.group !== undefined || demand.gpu || demand.claims || demand.memoryBytes > 0)
      continue;
    const node = nodes.find((it) => hasRoom(it, demand));
    if (node) found.push(`job ${id} waits, though it fits on ${node.name}`);
  }
  return found;
}
