// The limit that keeps work from starting.
import type { BindingLimit, WaitExplanation } from '#contracts';
import {
  barredModelsOf,
  type Excess,
  excessOf,
  modelOf,
  needOfPending,
  resourceOfModel,
  tellAmount,
  tellExcess,
  tellHolder,
} from '../../cluster/index.js';
import { matchesGpu } from '../../devices/index.js';
import type { Entry } from '../queue/entry.js';
import { type Inquiry, told } from './inquiry.js';

type ReservedExcess = Excess & { readonly reserved?: number };

/** Beside what is held, and what is reserved for work that goes first. */
export function excessOver({ state, line }: Inquiry, entry: Entry): ReservedExcess | undefined {
  const need = needOfPending(entry.pending);
  return excessOf(entry.subqueue.account, need) ?? state.reservations.excessOf(entry, need, line);
}

/** For each GPU model that the work could use, and of which it may not take as many as it needs. */
export function modelExcessesOf({ pending, subqueue: { account }, requestClass }: Entry): Excess[] {
  const gpuMillis = needOfPending(pending).get('gpu') ?? 0;
  const couldUse = (model: string): boolean =>
    requestClass.distinct.some(
      ({ gpu }) => gpu && (gpu.models?.some((wanted) => overlap(wanted, model)) ?? true),
    );
  return [...new Set(barredModelsOf(account, gpuMillis))]
    .filter(couldUse)
    .flatMap((model) => excessOf(account, new Map([[resourceOfModel(model), gpuMillis]])) ?? []);
}

function overlap(a: string, b: string): boolean {
  return matchesGpu({ model: a }, { models: [b] }) || matchesGpu({ model: b }, { models: [a] });
}

/** Those of which it needs more than the whole limit. */
export function forbiddenModelsOf(entry: Entry): string[] {
  return modelExcessesOf(entry).flatMap(
    ({ resource, needed, limit }) => (needed > limit && modelOf(resource)) || [],
  );
}

export function limitOf({
  account,
  resource,
  limit,
  held,
  reserved = 0,
  needed,
}: ReservedExcess): BindingLimit {
  const owner = account.kind === 'owner' ? account.name : undefined;
  return { project: account.project, owner, resource, limit, held, reserved, needed };
}

function tellReserved({ account, resource, limit, held }: Excess): string {
  const [left, most] = [tellAmount(resource, limit - held), tellAmount(resource, limit)];
  return `${tellHolder(account)} has ${left} left of its limit of ${most}, but work that goes first has a reservation under that limit`;
}

export function toldOfLimit(excess: ReservedExcess): WaitExplanation {
  const summary = excess.reserved ? tellReserved(excess) : tellExcess(excess);
  return { ...told(excess.needed > excess.limit ? 'never' : 'wait', summary), limit: limitOf(excess) };
}
