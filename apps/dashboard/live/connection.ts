import { keepPreviousData, QueryClient, useQuery, type UseQueryResult } from '@tanstack/react-query';
import { createContext, use } from 'react';
import type { BerthClient } from '#client';
import { operations, takesAt, type CommandName, type Input, type QueryName, type Result } from '#contracts';
import { useAt } from '../shell/route.js';
import { Pulse } from './pulse.js';

/** Some answers change with no event: why work waits, and what the autoscaler does. */
const REFRESH_MS = 5000;

/** A signed-in visitor's way to the cluster. */
export class Connection {
  readonly queries = new QueryClient({
    defaultOptions: {
      // A cluster on this machine can be reached while the browser thinks itself offline.
      queries: { networkMode: 'always', retry: false, refetchInterval: REFRESH_MS, gcTime: 30_000 },
      mutations: { networkMode: 'always' },
    },
  });
  readonly pulse: Pulse;

  constructor(
    readonly client: BerthClient,
    readonly caller: Result<'whoami'>,
  ) {
    this.pulse = new Pulse(client, this.queries);
  }

  may(name: CommandName | QueryName): boolean {
    const { role } = this.caller;
    return role === 'administrator' || [role, 'reader'].includes(operations[name].access);
  }
}

export const ConnectionContext = createContext<Connection | undefined>(undefined);

export function useConnection(): Connection {
  const connection = use(ConnectionContext);
  if (!connection) throw new Error('nobody is signed in');
  return connection;
}

/** Kept current, unless the page shows the past. While the key changes, the last answer stays on the page. */
export function useLive<T>(
  key: unknown[],
  ask: (client: BerthClient, signal: AbortSignal) => Promise<T>,
): UseQueryResult<T> {
  const { client } = useConnection();
  const isPast = useAt() !== undefined;
  return useQuery({
    queryKey: key,
    queryFn: ({ signal }) => ask(client, signal),
    placeholderData: keepPreviousData,
    staleTime: isPast ? 'static' : 0,
    refetchInterval: ({ state }) => (!isPast || !!state.error) && REFRESH_MS,
  });
}

/** For the moment that the page shows, if the query can be asked about the past. */
export function useAnswer<N extends QueryName>(name: N, asked: Input<N>): UseQueryResult<Result<N>> {
  const at = useAt();
  const input = takesAt(name) ? { ...asked, at } : asked;
  return useLive([name, input], (client, signal) => client.query(name, input, { signal }));
}

/** For what costs too much to ask at each event: it is asked at intervals, or without `everyMs` only once. */
export function useSampled<T>(
  key: unknown[],
  ask: (client: BerthClient, signal: AbortSignal) => Promise<T>,
  everyMs?: number,
): UseQueryResult<T> {
  const { client } = useConnection();
  return useQuery({
    queryKey: key,
    queryFn: ({ signal }) => ask(client, signal),
    staleTime: 'static',
    refetchInterval: ({ state }) => everyMs ?? (state.error ? REFRESH_MS : false),
    // Nothing would refresh an old answer when its page is opened again.
    ...(everyMs === undefined ? {} : { gcTime: 0, placeholderData: keepPreviousData }),
  });
}
