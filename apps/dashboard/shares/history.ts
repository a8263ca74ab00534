import type { UseQueryResult } from '@tanstack/react-query';
import type { ShareHistory, ShareRow, ShareSeries } from '#contracts';
import { useSampled } from '../live/connection.js';
import { usePeriod } from '../parts/period.js';
import { spanAt } from '../parts/plot.js';
import type { Resource } from './resources.js';

/** It grows no faster than this. */
const EVERY_MS = 5000;

export type Figures = Record<keyof ShareSeries, number>;

export function useShareHistory(projects: string[], resource: string): UseQueryResult<ShareHistory> {
  const input = { projects, resource, periodMs: usePeriod().periodMs };
  return useSampled(
    ['shares.history', input],
    (client, signal) => client.query('shares.history', input, { signal }),
    EVERY_MS,
  );
}

export function figuresOf({ entitled, held, waiting }: ShareRow, { amountIn }: Resource): Figures {
  return { entitled: amountIn(entitled) ?? 0, held: amountIn(held) ?? 0, waiting: amountIn(waiting) ?? 0 };
}

/** Nothing for a moment that was not recorded. */
export function figuresAt(
  history: ShareHistory | undefined,
  series: ShareSeries | undefined,
  atMs: number,
): Figures | undefined {
  const at = spanAt(history?.spans ?? [], atMs);
  if (!series || at < 0) return undefined;
  return { entitled: series.entitled[at] ?? 0, held: series.held[at] ?? 0, waiting: series.waiting[at] ?? 0 };
}
