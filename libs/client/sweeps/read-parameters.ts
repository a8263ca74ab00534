import { BerthError, LIMITS, rowOf, type Row } from '#contracts';
import type { BerthClient } from '../client.js';
import type { CallOptions } from '../transport.js';

export async function readParameters(
  client: Pick<BerthClient, 'bytes'>,
  job: string,
  wanted: Iterable<number>,
  options?: CallOptions,
): Promise<Map<number, Row>> {
  // In order, neighbours share a read of the store.
  const sorted = [...new Set(wanted)].sort((a, b) => a - b);
  const rows = new Map<number, Row>();
  while (rows.size < sorted.length) {
    const indexes = sorted.slice(rows.size, rows.size + LIMITS.rowsAtOnce);
    const { result, body } = await client.bytes('parameters.list', { job, indexes }, options);
    if (result.columns.length === 0) break;
    const lines = new TextDecoder().decode(body).split('\n').slice(0, -1);
    if (lines.length === 0) throw new BerthError('bad-reply', 'the answer has none of the rows asked for');
    for (const [at, index] of indexes.slice(0, lines.length).entries())
      rows.set(index, rowOf(result.columns, JSON.parse(lines[at] ?? '') as string[]));
  }
  return rows;
}
