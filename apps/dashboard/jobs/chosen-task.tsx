// The task whose output, attempts and results a job's page shows.
import { useEffect, useRef, type ReactNode } from 'react';
import { hrefWith, useParameter } from '../shell/route.js';

const SETTLE_MS = 5000;
const VISITOR_MOVES = ['wheel', 'pointerdown', 'keydown'];

export function useChosenTask(): [task: number | undefined, choose: (task?: number) => void] {
  const [typed, setTyped] = useParameter('task');
  return [/^\d{1,9}$/.test(typed) ? Number(typed) : undefined, (task) => setTyped(String(task ?? ''))];
}

/** Chooses a task of this page's job without starting the page afresh. */
export function TaskLink({ task }: { task: number }): ReactNode {
  const [chosen, choose] = useChosenTask();
  return (
    <a
      href={hrefWith({ task })}
      aria-label={`Output of task ${task}`}
      aria-current={task === chosen}
      onClick={(event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        choose(task);
      }}
    >
      {task}
    </a>
  );
}

/**
 * Its first panel comes into view when a task is chosen, or the address names one. It stays there while the panels
 * above it load, unless the visitor moves on.
 */
export function ChosenTaskView({ children }: { children: ReactNode }): ReactNode {
  const [task] = useChosenTask();
  const view = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (task === undefined) return;
    const observer = new ResizeObserver(() =>
      view.current?.firstElementChild?.scrollIntoView({ block: 'nearest' }),
    );
    const timer = setTimeout(stop, SETTLE_MS);
    function stop(): void {
      observer.disconnect();
      clearTimeout(timer);
      for (const move of VISITOR_MOVES) removeEventListener(move, stop, true);
    }
    observer.observe(document.body);
    for (const move of VISITOR_MOVES) addEventListener(move, stop, true);
    return stop;
  }, [task]);
  return (
    <div className="stack" ref={view}>
      {children}
    </div>
  );
}
