import { useEffect, useState, type ReactNode } from 'react';
import { useConnection } from '../live/connection.js';
import { useStore } from '../live/store.js';
import { formatCount, formatUtc } from '../parts/format.js';
import { setParameters } from '../shell/route.js';
import { GoToTime } from './go-to-time.js';

/** A drag passes many positions; only one that it rests on for this long is shown. */
const SETTLE_MS = 60;

interface Props {
  at: number;
  atMs: number | undefined;
  /** The address of the page in the present. */
  present: string;
}

/** Marks a page that shows the past, and moves it through time. */
export function TimeBar({ at, atMs, present }: Props): ReactNode {
  const head = Math.max(useStore(useConnection().pulse).position, 1);
  const [dragged, setDragged] = useState<number>();
  const position = dragged ?? at;
  const go = (to: number): void => {
    setDragged(undefined);
    setParameters({ at: Math.min(Math.max(to, 1), head) });
  };
  useEffect(() => {
    if (dragged === undefined) return;
    const timer = setTimeout(() => go(dragged), SETTLE_MS);
    return () => clearTimeout(timer);
  });
  return (
    <section className="panel time-bar held" aria-label="The past">
      <div className="heading">
        <p>
          <strong>You are looking at the past:</strong> position {formatCount(position)} of{' '}
          {formatCount(head)}
          {atMs !== undefined && `, ${formatUtc(atMs)}`}
        </p>
        <a href={present}>Return to the present</a>
        <GoToTime onFound={go} />
      </div>
      <div className="slider">
        <button onClick={() => go(position - 1)}>Back</button>
        <input
          type="range"
          aria-label="Position"
          min={1}
          max={head}
          value={position}
          onChange={({ target }) => setDragged(target.valueAsNumber)}
        />
        <button onClick={() => go(position + 1)}>Forward</button>
        <button onClick={() => go(head)}>Latest</button>
      </div>
    </section>
  );
}
