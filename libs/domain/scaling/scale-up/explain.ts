// What a scale-up plan does for one job or group, as `berth why` and `berth scale status` say it.
import { counted } from '#contracts';
import { type Group, type Job, type Pending, tellExcess } from '../../cluster/index.js';
import { tally } from '../../fit/index.js';
import type { NodeTemplate } from './node-templates.js';
import { isAllOrNothing, sizeOf, type PendingClass } from './pending-classes.js';
import type { ScaleUpPlan } from './scale-up-plan.js';
import type { OverLimit } from './within-limits.js';

function waitingFor({ upcoming }: ScaleUpPlan, nodes: Set<string>): string | undefined {
  const counts = new Map<NodeTemplate, number>();
  for (const node of nodes) {
    const template = upcoming.get(node);
    if (template) counts.set(template, (counts.get(template) ?? 0) + 1);
  }
  const parts = [...counts].map(
    ([{ type, problem }, count]) =>
      `${counted(count, 'node')} of type ${type.name}${problem ? ` (${problem})` : ''}`,
  );
  return parts.length > 0 ? `waiting for ${parts.join(' and ')}` : undefined;
}

function obstacle({ checker, templates }: ScaleUpPlan, pending: Pending, classes: PendingClass[]): string {
  const suited = new Set<string>();
  for (const pendingClass of classes) {
    const verdicts = templates.map(({ node }) => ({ node, cause: checker.refusal(node, pendingClass) }));
    if (checker.hasTimedOut(pendingClass.demand))
      return 'the search for its devices timed out, so no node is launched for it';
    if (verdicts.every(({ cause }) => cause) && verdicts.some(({ cause }) => cause === 'reserved'))
      return 'no node is launched, as a limit allows it none of the GPU models that would suit it';
    if (verdicts.every(({ cause }) => cause))
      return `no node type could serve it: ${tally(verdicts, pendingClass.demand, { noun: 'node type', emptied: true })}`;
    for (const [at, { type }] of templates.entries())
      if (!verdicts[at]?.cause) suited.add(`${type.name} (max ${type.max})`);
  }
  const types = [...suited].join(', ');
  if (isAllOrNothing(pending) && pending.request.strategy === 'STRICT_PACK')
    return `no node that may still be launched holds all of it; each part fits ${types}`;
  if (classes.some(({ demand }) => demand.claims))
    return `the maximum of ${types}, or the devices that nodes share, allow no more`;
  return isAllOrNothing(pending)
    ? `no node is launched, as the maximum of ${types} leaves too few for all of it`
    : `the maximum of ${types} allows no more nodes`;
}

function heldBack(parts: readonly OverLimit[], isAll: boolean): string | undefined {
  const [first] = parts;
  if (!first) return undefined;
  const which = isAll ? 'it' : `${sizeOf(parts)} of its tasks`;
  return `no node is launched for ${which}: ${first.isAssumed ? 'with the work ahead, ' : ''}${tellExcess(first.excess)}`;
}

/** How many of its tasks or bundles wait, and a sentence. That is absent if present nodes have room for them. */
export function explainScaleUp(plan: ScaleUpPlan, owner: Job | Group): { waiting: number; note?: string } {
  const own = plan.pending.filter((pending) => pending.owner === owner);
  const overLimit = plan.overLimit.filter((pending) => pending.owner === owner);
  const waiting = sizeOf(own) + sizeOf(overLimit);
  const nodes = new Set<string>();
  const incomplete = new Set<PendingClass>();
  let reached = 0;
  for (const pendingClass of plan.classes) {
    let end = 0;
    for (const entry of pendingClass.entries) {
      end += entry.count;
      if (entry.owner !== owner) continue;
      reached += entry.count;
      for (const node of pendingClass.nodes.slice(end - entry.count, end)) nodes.add(node);
      if (end > pendingClass.nodes.length) incomplete.add(pendingClass);
    }
  }
  if (reached < sizeOf(own))
    return { waiting, note: 'it is too far back in the queue to be planned for yet' };
  const [first] = own;
  const notes = [
    waitingFor(plan, nodes),
    first && incomplete.size > 0 && obstacle(plan, first, [...incomplete]),
    heldBack(overLimit, own.length === 0),
  ];
  return { waiting, note: notes.filter(Boolean).join('; ') || undefined };
}
