import { LIMITS, NODE_NAME_LABEL, own, type Demand } from '#contracts';
import { type AccountCheck, amountIn, amountsOf, type AuditedAccount } from './accounts.js';
import type { AuditedNode } from './nodes.js';
import { type AuditedJob, isKeptOff } from './tasks.js';

function hasRoom(node: AuditedNode, project: string, demand: Demand): boolean {
  if (
    node.isTakenFrom(project, 'tenants', 'comingTenants') ||
    node.dead ||
    node.draining ||
    node.quarantined ||
    node.attempts - node.released - node.queuedAhead >= node.offer.maxTasks ||
    node.attempts >= LIMITS.attemptsPerNode
  )
    return false;
  if (demand.memoryBytes >= (node.withheldBytes ?? Infinity)) return false;
  const labels = { ...node.offer.labels, [NODE_NAME_LABEL]: node.name };
  for (const { key, operator, values } of demand.selector ?? []) {
    const isListed = values.some((value) => value === own(labels, key));
    if (operator === 'in' ? !isListed : isListed) return false;
  }
  return [node.used, node.willUse].every((use) => {
    use.add(demand, 1);
    const excess = use.excess(node.offer.resources);
    use.add(demand, -1);
    return !excess;
  });
}

function isOverLimit(accounts: AccountCheck, { project, owner, spec }: AuditedJob): boolean {
  const need = amountsOf(spec.demand, []);
  const holds = (account: AuditedAccount, resource: string): number =>
    Math.max(amountIn(account.held, resource), account.willHold(resource)) + amountIn(need, resource);
  return accounts.ofOwner(project, owner).excess(need, holds) !== undefined;
}

/**
 * What a cluster at rest must not show: an idle worker that is paused, or a task that waits though it fits, within
 * its limits and before any maintenance.
 * Only tasks whose fit the ledger alone decides are judged: no gang, group, device or memory that a view could veto. Nor are those in images.
 */
export function unsettled(
  nodes: AuditedNode[],
  waiting: [string, AuditedJob][],
  accounts: AccountCheck,
  meetsMaintenance: (job: AuditedJob, node: AuditedNode) => boolean,
): string[] {
  const paused = nodes.filter((node) => node.paused && node.attempts === node.released);
  const found = paused.map(({ name }) => `node ${name} is idle and paused`);
  for (const [id, job] of waiting) {
    const { spec } = job;
    const { demand } = spec;
    if (spec.gang || spec.group !== undefined || demand.gpu || demand.claims || demand.memoryBytes > 0)
      continue;
    if (spec.image || isOverLimit(accounts, job)) continue;
    const node = nodes.find(
      (it) => hasRoom(it, job.project, demand) && !isKeptOff(job, it) && !meetsMaintenance(job, it),
    );
    if (node) found.push(`job ${id} waits, though it fits on ${node.name}`);
  }
  return found;
}
