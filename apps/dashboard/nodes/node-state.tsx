import type { ReactNode } from 'react';
import { formatAge, type NodeSummary } from '#contracts';
import { useNowMs } from '../live/time.js';
import { Badge } from '../parts/labels.js';

function countdown(leftMs: number, passed: string): string {
  return leftMs > 0 ? `${formatAge(leftMs)} left` : passed;
}

function tellDrain(
  { drain, attempts, bundles, keepsResultsUntilMs = 0 }: NodeSummary,
  nowMs: number,
): string {
  if (attempts + bundles === 0)
    return keepsResultsUntilMs > nowMs ? 'Drained · Keeps results' : 'Drained · Empty';
  if (drain?.deadlineAtMs === undefined) return 'Draining';
  return `Draining · ${countdown(drain.deadlineAtMs - nowMs, 'deadline passed')}`;
}

export function NodeState({ node }: { node: NodeSummary }): ReactNode {
  const { state, maintenance, pause, quarantines } = node;
  const nowMs = useNowMs();
  if (state === 'DRAINING') return <Badge state={state}>{tellDrain(node, nowMs)}</Badge>;
  if (state !== 'ALIVE') return <Badge state={state} />;
  if (quarantines) return <Badge state="QUARANTINED" />;
  if (pause) return <Badge state="PAUSED" />;
  if (!maintenance) return <Badge state={state} />;
  return <Badge state="DRAINING">Maintenance ahead · {countdown(maintenance.atMs - nowMs, 'due')}</Badge>;
}
