import {
  memo,
  useEffect,
  useId,
  useRef,
  useState,
  type KeyboardEvent,
  type MouseEvent,
  type ReactNode,
} from 'react';
import type { JobDetail, JobState, TaskCell } from '#contracts';
import { cursorAfter } from '../parts/arrow-keys.js';
import { formatCount, formatWord } from '../parts/format.js';
import { tellRow, useParameters } from './parameters.js';

/** A cell of several tasks has the mark of the first of these that any is in. */
export const STATES: JobState[] = ['FAILED', 'RUNNING', 'CANCELLED', 'PENDING', 'SUCCEEDED'];
/** The parameters of so many cells are read at once, as the pointer comes to them. */
const CELLS_A_READ = 100;

function tellCell({ first, last, states }: TaskCell): string {
  const present = STATES.filter((state) => states[state]);
  if (first === last) return `Task ${first}: ${present.join().toLowerCase()}`;
  const counts = present.map((state) => `${formatCount(states[state] ?? 0)} ${state.toLowerCase()}`);
  return `Tasks ${first}–${last}: ${counts.join(', ')}`;
}

/** Bands from the bottom up, each as high as its state's share. */
function bandsOf({ states }: TaskCell): string | undefined {
  const present = STATES.filter((state) => states[state]);
  if (present.length < 2) return undefined;
  const total = present.reduce((sum, state) => sum + (states[state] ?? 0), 0);
  let below = 0;
  const bands = present.map((state) => {
    below += states[state] ?? 0;
    return `var(--task-${state.toLowerCase()}) 0 ${(100 * below) / total}%`;
  });
  return `linear-gradient(to top, ${bands.join()})`;
}

interface CellProps {
  id: string;
  cell: TaskCell;
  isDim: boolean;
  isPointed: boolean;
  isChosen: boolean;
}

const Cell = memo(function Cell({ id, cell, isDim, isPointed, isChosen }: CellProps): ReactNode {
  const background = bandsOf(cell);
  const state = STATES.find((it) => cell.states[it])?.toLowerCase();
  return (
    <i
      id={id}
      role="option"
      aria-label={tellCell(cell)}
      aria-selected={isChosen}
      className={['task', state, background && 'mixed', isDim && 'dim', isPointed && 'pointed']
        .filter(Boolean)
        .join(' ')}
      style={{ background }}
    />
  );
});

function Readout({ job, cells, at }: { job: JobDetail; cells: TaskCell[]; at: number }): ReactNode {
  const cell = cells[at];
  const start = at - (at % CELLS_A_READ);
  const isOneTask = cell && cell.first === cell.last;
  const near = isOneTask ? cells.slice(start, start + CELLS_A_READ).map(({ first }) => first) : [];
  const row = useParameters(job, near).data?.get(cell?.first ?? -1);
  return (
    <p className="pointed-task">
      {cell && tellCell(cell)} {row && <code>{tellRow(row)}</code>}
    </p>
  );
}

interface Props {
  job: JobDetail;
  cells: TaskCell[];
  tasksPerCell: number;
  /** By cell: whether it has a task that the filters ask for. */
  wanted: boolean[];
  chosen: number | undefined;
  onPick(cell: TaskCell): void;
}

export function TaskGrid({ job, cells, tasksPerCell, wanted, chosen = -1, onPick }: Props): ReactNode {
  const id = useId();
  const grid = useRef<HTMLDivElement>(null);
  const [cursor, setCursor] = useState(-1);
  const pointed = cells[cursor];
  const holdsChosen = ({ first, last }: TaskCell): boolean => first <= chosen && chosen <= last;
  useEffect(() => setCursor(-1), [tasksPerCell]);

  const indexAt = ({ target, currentTarget }: MouseEvent): number =>
    [...currentTarget.children].indexOf(target as Element);

  function onKeyDown(event: KeyboardEvent): void {
    const columns = getComputedStyle(event.currentTarget).gridTemplateColumns.split(' ').length;
    const next = cursorAfter(event.key, cursor, cells.length, columns);
    if (next !== undefined) {
      setCursor(next);
      grid.current?.children[next]?.scrollIntoView({ block: 'nearest' });
    } else if (['Enter', ' '].includes(event.key) && pointed) onPick(pointed);
    else return;
    event.preventDefault();
  }

  return (
    <div className="task-map">
      <div
        ref={grid}
        className={`task-grid ${cells.length > 400 ? 'dense' : ''}`}
        role="listbox"
        aria-label="Grid of tasks. Arrow keys move, and Enter opens a cell."
        aria-activedescendant={pointed && `${id}${cursor}`}
        tabIndex={0}
        onFocus={() => pointed ?? setCursor(Math.max(cells.findIndex(holdsChosen), 0))}
        onBlur={() => setCursor(-1)}
        onKeyDown={onKeyDown}
        onMouseOver={(event) => event.target !== event.currentTarget && setCursor(indexAt(event))}
        onMouseLeave={({ currentTarget }) => currentTarget.matches(':focus-visible') || setCursor(-1)}
        onClick={(event) => {
          const cell = cells[indexAt(event)];
          if (cell) onPick(cell);
        }}
      >
        {cells.map((cell, at) => (
          <Cell
            key={at}
            id={`${id}${at}`}
            cell={cell}
            isDim={!wanted[at]}
            isPointed={at === cursor}
            isChosen={holdsChosen(cell)}
          />
        ))}
      </div>
      <div className="task-legend">
        <Readout job={job} cells={cells} at={cursor} />
        {tasksPerCell > 1 && <span>A cell is {formatCount(tasksPerCell)} tasks</span>}
        {STATES.map((state) => (
          <span key={state}>
            <i className={`task ${state.toLowerCase()}`} /> {formatWord(state)}
          </span>
        ))}
      </div>
    </div>
  );
}
