import { useState, type ReactNode } from 'react';
import { formatCount } from './format.js';

interface PagerProps {
  label: string;
  back?: () => void;
  on?: () => void;
}

function Pager({ label, back, on }: PagerProps): ReactNode {
  if (!back && !on) return null;
  // `aria-disabled` keeps the keyboard's place when the last page is reached.
  return (
    <footer className="pager">
      <span className="muted">{label}</span>
      <button aria-disabled={!back} onClick={back}>
        Previous
      </button>
      <button aria-disabled={!on} onClick={on}>
        Next
      </button>
    </footer>
  );
}

interface Pages<T> {
  shown: T[];
  pager: ReactNode;
  reveal(index: number): void;
}

/** For a list that the browser holds whole. */
export function usePages<T>(items: readonly T[], size: number): Pages<T> {
  const [wanted, setPage] = useState(0);
  const page = Math.max(Math.min(wanted, Math.ceil(items.length / size) - 1), 0);
  const [start, end] = [page * size, Math.min((page + 1) * size, items.length)];
  const pager = (
    <Pager
      label={`${formatCount(start + 1)}–${formatCount(end)} of ${formatCount(items.length)}`}
      back={page > 0 ? () => setPage(page - 1) : undefined}
      on={end < items.length ? () => setPage(page + 1) : undefined}
    />
  );
  return { shown: items.slice(start, end), pager, reveal: (index) => setPage(Math.floor(index / size)) };
}

/** For a list that gcs serves in pages. A new `filter` starts from the first. */
export function useCursor(filter = ''): { cursor?: number; pager(next: number | undefined): ReactNode } {
  const [trail, setTrail] = useState({ filter, cursors: [] as number[] });
  const cursors = trail.filter === filter ? trail.cursors : [];
  const cursor = cursors.at(-1);
  const go = (to: number[]) => () => setTrail({ filter, cursors: to });
  return {
    cursor,
    pager: (next) => (
      <Pager
        label={`Page ${cursors.length + 1}`}
        back={cursors.length > 0 ? go(cursors.slice(0, -1)) : undefined}
        on={next === undefined || next === cursor ? undefined : go([...cursors, next])}
      />
    ),
  };
}
