// What an account holds, against its limits, its guarantee and its share.
import { amountIn, type Amounts, modelOf, tellAmount } from './amounts.js';
import type { Account, Assumed } from './shares.js';

/** What it will hold once the preemptions under way are over. */
export function committedOf(account: Account, resource: string, assumed?: Assumed): number {
  const { held, leaving, kept } = account;
  const changes = amountIn(kept, resource) - amountIn(leaving, resource);
  return amountIn(held, resource) + changes + amountIn(assumed?.of(account), resource);
}

/** The limit that some work would pass. */
export interface Excess {
  readonly account: Account;
  readonly resource: string;
  readonly limit: number;
  readonly held: number;
  readonly needed: number;
}

/**
 * Each limit over the owner on a resource that is needed, from the owner's own upward. Work that starts `now` cannot
 * count on what victims still hold.
 */
export function* limitsOn(
  owner: Account,
  need: Amounts,
  assumed?: Assumed,
  when: 'now' | 'after-victims' = 'now',
): Generator<Excess> {
  for (let account: Account | undefined = owner; account; account = account.parent)
    for (const [resource, limit] of account.limit) {
      const needed = amountIn(need, resource);
      if (needed === 0) continue;
      const lingering = amountIn(account.leaving, resource) - amountIn(account.kept, resource);
      const held = committedOf(account, resource, assumed) + (when === 'now' ? Math.max(0, lingering) : 0);
      yield { account, resource, limit, held, needed };
    }
}

/** The limit that binds: one that the work could never keep, if there is such a one. */
export function excessOf(...question: Parameters<typeof limitsOn>): Excess | undefined {
  let first: Excess | undefined;
  for (const excess of limitsOn(...question)) {
    if (excess.needed > excess.limit) return excess;
    if (excess.held + excess.needed > excess.limit) first ??= excess;
  }
  return first;
}

export function isLimited(owner: Account): boolean {
  for (let at: Account | undefined = owner; at; at = at.parent) if (at.limit.size > 0) return true;
  return false;
}

/** The GPU models of which the owner may not take this much more. */
export function barredModelsOf(owner: Account, gpuMillis: number, assumed?: Assumed): string[] {
  const barred: string[] = [];
  for (let account: Account | undefined = owner; account; account = account.parent)
    for (const resource of account.limit.keys()) {
      const model = modelOf(resource);
      if (model !== undefined && excessOf(account, new Map([[resource, gpuMillis]]), assumed))
        barred.push(model);
    }
  return barred;
}

export function tellHolder({ kind, name, project }: Account): string {
  return kind === 'owner' ? `${name} in project ${project}` : `project ${name}`;
}

export function tellExcess({ account, resource, limit, held, needed }: Excess): string {
  const who = tellHolder(account);
  const [most, need] = [tellAmount(resource, limit), tellAmount(resource, needed)];
  if (needed > limit) return `it needs ${need}, and the limit of ${who} is ${most}`;
  return held >= limit
    ? `${who} is at its limit of ${most}`
    : `it needs ${need}, and ${who} has ${tellAmount(resource, limit - held)} left of its limit of ${most}`;
}

/**
 * Whether the guarantee covers this work: it uses something that is guaranteed, and with `extra` more of it, the
 * project keeps within every guaranteed amount that it uses. `extra` is 0 for work that is counted already.
 */
export function isCovered(account: Account, work: Amounts, extra: 0 | 1, assumed?: Assumed): boolean {
  let usesAny = false;
  for (const [resource, guaranteed] of account.guarantee) {
    const amount = amountIn(work, resource);
    if (amount === 0) continue;
    if (committedOf(account, resource, assumed) + extra * amount > guaranteed) return false;
    usesAny = true;
  }
  return usesAny;
}

/** The nearest project over the owner whose guarantee would cover new work. */
export function guarantorOf(owner: Account, need: Amounts, assumed?: Assumed): Account | undefined {
  for (let at = owner.parent; at; at = at.parent) if (isCovered(at, need, 1, assumed)) return at;
  return undefined;
}

/** The largest fraction of the cluster, over all resources. GPUs count together, whatever their model. */
export function dominantShare(
  { capacity }: { capacity: Amounts },
  amountOf: (resource: string) => number,
): number {
  let most = 0;
  for (const [resource, total] of capacity)
    if (modelOf(resource) === undefined) most = Math.max(most, amountOf(resource) / total);
  return most;
}
