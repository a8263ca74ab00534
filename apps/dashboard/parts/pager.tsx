import type { ReactNode } from 'react';
import { useParameter } from '../shell/route.js';
import { formatCount } from './format.js';

interface PagerProps {
  label: string;
  back?: () => void;
  on?: () => void;
}

export function Pager({ label, back, on }: PagerProps): ReactNode {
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

/** For a list that the browser holds whole. The address has the page's number under `key`. */
export function usePages<T>(key: string, items: readonly T[], size: number): Pages<T> {
  const [typed, setTyped] = useParameter(key);
  const setPage = (index: number): void => setTyped(index > 0 ? String(index + 1) : '');
  const page = Math.max(Math.min(parseInt(typed, 10) || 1, Math.ceil(items.length / size)) - 1, 0);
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

function checksumOf(text: string): string {
  return [...text].reduce((sum, letter) => (31 * sum + letter.charCodeAt(0)) % 36 ** 4, 0).toString(36);
}

/**
 * For a list that gcs serves in pages. The address has, under `key`, the cursors that lead to the page. They hold only
 * for the filter that they were found under, so another one starts from the first page.
 */
export function useCursor(
  key: string,
  filter = '',
): { cursor?: number; pager(next: number | undefined): ReactNode } {
  const [typed, setTyped] = useParameter(key);
  const [checksum, ...trail] = typed.split('.');
  const cursors = checksum === checksumOf(filter) ? trail.map(Number).filter(Number.isSafeInteger) : [];
  const cursor = cursors.at(-1);
  const go = (to: number[]) => () => setTyped(to.length > 0 ? [checksumOf(filter), ...to].join('.') : '');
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
