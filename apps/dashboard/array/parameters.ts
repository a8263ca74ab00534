import type { UseQueryResult } from '@tanstack/react-query';
import { LINE, type JobDetail, type Row } from '#contracts';
import { useSampled } from '../live/connection.js';
import { listOf } from './filters.js';

/** A sweep's rows never change. The indexes must be in order. */
export function useParameters({ id, spec }: JobDetail, indexes: number[]): UseQueryResult<Map<number, Row>> {
  const wanted = spec.parameters ? indexes : [];
  return useSampled(['parameters', id, listOf(wanted)], (client, signal) =>
    client.parameters(id, wanted, { signal }),
  );
}

export function tellRow(row: Row, separator = ' '): string {
  return Object.entries(row)
    .map(([column, value]) => (column === LINE ? value : `${column}=${value}`))
    .join(separator);
}
