import { useIsFetching } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { useAnswer } from '../live/connection.js';
import { PastMoment } from '../live/time.js';
import { TimeBar } from './time-bar.js';

interface Props {
  at: number;
  present: string;
  children: ReactNode;
}

/** While another position loads, the last one stays on the page, and is dimmed if that takes long. */
export function PastPage({ at, present, children }: Props): ReactNode {
  const moment = useAnswer('moment.find', {});
  const isLoading = useIsFetching({ predicate: ({ state }) => state.data === undefined }) > 0;
  const atMs = moment.data?.atMs;
  const isShown = !isLoading && moment.data?.position === at;
  return (
    <>
      <TimeBar at={at} atMs={moment.isPlaceholderData ? undefined : atMs} present={present} />
      <div className="stack past" aria-busy={isLoading} data-position={isShown ? at : undefined}>
        <PastMoment value={atMs}>{children}</PastMoment>
      </div>
    </>
  );
}
