import { parse, usageQuery, UsageSums } from '#contracts';
import type { Input, Result, UsageCursor, UsageQuery, UsageRow } from '#contracts';
import type { CallOptions } from './transport.js';

export interface UsageOptions extends CallOptions {
  /** Told the share of the ledger that is counted, from 0 to 1. */
  onProgress?: (share: number) => void;
}

interface UsageServer {
  query(name: 'usage.sums', input: Input<'usage.sums'>, options: CallOptions): Promise<Result<'usage.sums'>>;
}

export async function readUsage(
  server: UsageServer,
  asked: UsageQuery,
  { onProgress, ...options }: UsageOptions,
): Promise<UsageRow[]> {
  const query = parse(usageQuery, asked);
  const sums = new UsageSums(query);
  for (let after: UsageCursor | undefined; ;) {
    const { rows, next, head } = await server.query('usage.sums', { query, after }, options);
    for (const row of rows) sums.merge(query.by, row);
    if (!next) return sums.totals();
    onProgress?.(next.position / head.position);
    after = next;
  }
}
