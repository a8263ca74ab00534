// Whether the rule that a preemption names held at that moment.
import type { PreemptionRule } from '#contracts';
import { type AccountCheck, amountIn, type Amounts, type AuditedAccount } from './accounts.js';

/** A job or group. */
export interface Work {
  name: string;
  project: string;
  account: AuditedAccount;
  position: number;
  priority: number;
  isPreemptible: boolean;
}

/** The books already count the room that is kept for it. */
export interface Beneficiary extends Work {
  need: Amounts;
  /** The project by whose guarantee it claims the room. */
  guarantee: string | undefined;
  wasPreempted: boolean;
}

/** A task, a gang or a group. The books still count it, and no longer count the victims before it. */
export interface Victim extends Work {
  holds: Amounts;
  placed: { position: number; atMs: number; backfilled?: true; guarantee?: string };
}

function urgencyOf({ account, priority }: Work): number {
  const from = account.line.find(({ project }) => project?.urgentPriority)?.project?.urgentPriority;
  return priority >= (from ?? Infinity) ? priority : 0;
}

/** Only the books are asked. The scheduler also weighs past use, which can only spare a victim. */
function holdsMore(accounts: AccountCheck, victim: Victim, beneficiary: Beneficiary): boolean {
  const [ours, theirs] = [beneficiary.account.line, victim.account.line];
  const mine = ours.findLast((account) => !theirs.includes(account));
  const other = theirs.findLast((account) => !ours.includes(account));
  if (!mine || !other) return false;
  const unplaced = (resource: string): number =>
    beneficiary.isPreemptible ? 0 : amountIn(beneficiary.need, resource);
  const below = accounts.dominantShare((resource) => mine.willHold(resource) - unplaced(resource));
  const above = accounts.dominantShare((resource) => other.willHold(resource));
  return below * (other.project?.weight ?? 1) < above * (mine.project?.weight ?? 1);
}

/** A guarantee that is over both does not stand between them. */
function protectionOf({ account, holds, placed }: Victim, beneficiary: Beneficiary): string | undefined {
  const shared = beneficiary.account.line;
  for (const above of account.line) {
    if (!above.project || !above.hasGuarantee || shared.includes(above)) continue;
    if (placed.guarantee === above.project.name && above.project.position < placed.position)
      return `it was placed by the guarantee of ${above.name}`;
    if (above.covers(holds)) return `${above.name} is within its guarantee`;
  }
  return undefined;
}

function objectionToRule(
  accounts: AccountCheck,
  rule: PreemptionRule,
  victim: Victim,
  beneficiary: Beneficiary,
): string | undefined {
  const { name, guarantee } = beneficiary;
  if (rule === 'guarantee') {
    if (guarantee === undefined) return `${name} claims no guarantee`;
    const isInside = victim.account.line.includes(accounts.ofProject(guarantee));
    return isInside ? `it is under the guarantee of project ${guarantee} too` : undefined;
  }
  if (!victim.isPreemptible) return 'it is not preemptible';
  if (beneficiary.wasPreempted) return `${name} was itself preempted, and may only claim a guarantee`;
  const lead =
    victim.project === beneficiary.project
      ? beneficiary.priority - victim.priority
      : urgencyOf(beneficiary) - urgencyOf(victim);
  if (rule === 'priority') return lead > 0 ? undefined : `${name} has no priority over it`;
  if (lead < 0) return `it has priority over ${name}`;
  if (rule === 'share')
    return holdsMore(accounts, victim, beneficiary) ? undefined : 'its side holds no more of its share';
  if (!victim.placed.backfilled) return 'it was not backfilled';
  return beneficiary.position < victim.placed.position ? undefined : `it was placed before ${name} came`;
}

/** Why the rule does not allow it, if it does not. */
export function objectionTo(...question: Parameters<typeof objectionToRule>): string | undefined {
  const [, , victim, beneficiary] = question;
  if (victim.name === beneficiary.name) return 'it would make room for itself';
  return objectionToRule(...question) ?? protectionOf(victim, beneficiary);
}
