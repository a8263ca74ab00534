import type { ReactNode } from 'react';
import { formatBytes, formatLost, formatQuarantine, type NodeSummary, type Pause } from '#contracts';
import { useNowMs } from '../live/time.js';
import { formatInstant, formatWord } from '../parts/format.js';
import { Link } from '../parts/labels.js';

const PAUSES: Record<Pause['reason'], string> = {
  'shutting-down': 'its worker is shutting down',
  'task-limit': 'its worker runs as many tasks as it may',
  load: 'its worker has too little free memory',
  unacknowledged: 'its worker did not admit a task in time',
};

function tellPause({ reason, neededBytes, freeBytes }: Pause): string {
  const sizes =
    neededBytes && freeBytes !== undefined
      ? ` (a task needed ${formatBytes(neededBytes)}, and ${formatBytes(freeBytes)} was free)`
      : '';
  return `Paused: ${PAUSES[reason]}${sizes}.`;
}

const capitalized = (text: string): string => formatWord(text.charAt(0)) + text.slice(1);

/** Why the node takes no work, or less than it could. */
export function Causes({ node: { quarantines = [], pause, lost } }: { node: NodeSummary }): ReactNode {
  const nowMs = useNowMs();
  if (quarantines.length === 0 && !pause && !lost) return null;
  return (
    <ul className="causes notice held" aria-label="Causes">
      {quarantines.map((quarantine, index) => {
        const { strikes = [], untilMs = 0, probation } = quarantine;
        return (
          <li key={index}>
            {capitalized(formatQuarantine(quarantine))}.
            {!probation && untilMs > nowMs && ` It is tried again at ${formatInstant(untilMs)}.`}
            {[...new Set(strikes.map(({ job }) => job))].map((job, at) => [
              at === 0 ? ' See ' : ', ',
              <Link key={job} to="job" name={job} />,
            ])}
          </li>
        );
      })}
      {pause && <li>{tellPause(pause)}</li>}
      {lost && <li>{formatLost(lost)}.</li>}
    </ul>
  );
}
