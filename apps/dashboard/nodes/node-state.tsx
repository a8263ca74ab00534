import type { ReactNode } from 'react';
import type { NodeSummary } from '#contracts';
import { useNowMs } from '../live/time.js';
import { formatSeconds } from '../parts/format.js';
import { Badge } from '../parts/labels.js';

function Countdown({ toMs }: { toMs: number }): ReactNode {
  const leftMs = toMs - useNowMs();
  return leftMs > 0 ? ` · ${formatSeconds(leftMs)} left` : ' · deadline passed';
}

export function NodeState({ node: { state, drain, pause, quarantines } }: { node: NodeSummary }): ReactNode {
  if (state === 'ALIVE' && quarantines) return <Badge state="QUARANTINED" />;
  if (state === 'ALIVE' && pause) return <Badge state="PAUSED">Paused · {pause.reason}</Badge>;
  if (state !== 'DRAINING' || drain?.deadlineAtMs === undefined) return <Badge state={state} />;
  return (
    <Badge state={state}>
      Draining
      <Countdown toMs={drain.deadlineAtMs} />
    </Badge>
  );
}
