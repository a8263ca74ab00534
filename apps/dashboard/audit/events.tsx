import type { ReactNode } from 'react';
import type { StoredEvent } from '#contracts';
import { formatCount, formatInstant, formatUtc } from '../parts/format.js';
import { Empty } from '../parts/states.js';

const TOLD_FIELDS = [
  'node',
  'group',
  'bundle',
  'job',
  'task',
  'state',
  'reason',
  'exitCode',
  'name',
  'token',
];

/** Names and words speak for themselves; a number needs its field. */
function tell({ data }: StoredEvent): string {
  const fields = data as Record<string, string | number | undefined>;
  return TOLD_FIELDS.flatMap((key) =>
    typeof fields[key] === 'number' ? `${key} ${fields[key]}` : (fields[key] ?? []),
  ).join(' · ');
}

interface Props {
  events: StoredEvent[];
  position: number;
  onPick(position: number): void;
}

/** The events around a position, with the one at it in full. */
export function Events({ events, position, onPick }: Props): ReactNode {
  if (events.length === 0) return <Empty title="None of your projects' events is near this position" />;
  const current = events.find((event) => event.position === position);
  return (
    <>
      <ol className="events">
        {events.map((event) => (
          <li key={event.position} className={event.position > position ? 'later' : undefined}>
            <button aria-current={event === current} onClick={() => onPick(event.position)}>
              <span className="muted amount">{formatCount(event.position)}</span>
              <strong>{event.type}</strong>
              <time className="muted" title={formatInstant(Date.parse(event.time))}>
                {formatUtc(Date.parse(event.time)).slice('yyyy-mm-dd '.length)}
              </time>
              <span className="muted told">{tell(event) || `by ${event.actor}`}</span>
            </button>
          </li>
        ))}
      </ol>
      {current && (
        <details className="record">
          <summary>
            Event {formatCount(position)} in full, by {current.actor}
          </summary>
          <pre tabIndex={0}>{JSON.stringify(current, undefined, 2)}</pre>
        </details>
      )}
    </>
  );
}
