import type { ReactNode } from 'react';
import type { NodeSummary } from '#contracts';
import { useNowMs } from '../live/time.js';
import { formatSeconds } from '../parts/format.js';
import { Badge } from '../parts/labels.js';

function Countdown({ toMs, passed }: { toMs: number; passed: string }): ReactNode {
  const leftMs = toMs - useNowMs();
  return leftMs > 0 ? ` · ${formatSeconds(leftMs)} left` : ` · ${passed}`;
}

export function NodeState({
  node: { state, drain, maintenance, pause, quarantines },
}: {
  node: NodeSummary;
}): ReactNode {
  if (state === 'ALIVE' && quarantines) return <Badge state="QUARANTINED" />;
  if (state === 'ALIVE' && pause) return <Badge state="PAUSED">Paused · {pause.reason}</Badge>;
  if (state === 'ALIVE' && maintenance)
    return (
      <Badge state="DRAINING">
        Maintenance ahead
        <Countdown toMs={maintenance.atMs} passed="due" />
      </Badge>
    );
  if (state !== 'DRAINING' || drain?.deadlineAtMs === undefined) return <Badge state={state} />;
  return (
    <Badge state={state}>
      Draining
      <Countdown toMs={drain.deadlineAtMs} passed="deadline passed" />
    </Badge>
  );
}
