import type { UseQueryResult } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { useConnection } from '../live/connection.js';
import { useStore } from '../live/store.js';

export function Loading({ children = 'Loading…' }: { children?: ReactNode }): ReactNode {
  return (
    <div className="state loading" aria-busy>
      <span className="spinner" /> {children}
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="state">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Failed({ error, retry }: { error: Error; retry(): unknown }): ReactNode {
  return (
    <div className="state" role="alert">
      <strong>This could not be shown</strong>
      <p>{error.message}</p>
      <button onClick={retry}>Try again</button>
    </div>
  );
}

/** In an outage the header speaks for the whole page. */
function Stale({ error }: { error: Error }): ReactNode {
  const { state } = useStore(useConnection().pulse);
  return state === 'live' && <p className="notice warn">This may be out of date: {error.message}</p>;
}

interface Props<T> {
  answer: UseQueryResult<T>;
  children(data: T): ReactNode;
}

export function Loaded<T>({ answer: { data, error, refetch }, children }: Props<T>): ReactNode {
  if (data === undefined) return error ? <Failed error={error} retry={() => refetch()} /> : <Loading />;
  return (
    <>
      {error && <Stale error={error} />}
      {children(data)}
    </>
  );
}
