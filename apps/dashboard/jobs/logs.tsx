import { memo, useEffect, useLayoutEffect, useMemo, useRef, useState, type ReactNode } from 'react';
import { hasEnded, type BerthClient, type LogOptions } from '#client';
import { formatIndexes, indexesOf, type JobDetail } from '#contracts';
import { useConnection } from '../live/connection.js';
import { sleep, untilVisible, useNowMs } from '../live/time.js';
import { Panel } from '../parts/layout.js';
import { Empty, Failed, Loading } from '../parts/states.js';
import { useAt } from '../shell/route.js';
import { useChosenTask } from './chosen-task.js';
import { KEPT_LINES, LogTail, shownText, type Line } from './log-tail.js';

const TAIL_BYTES = 2 * 1024 * 1024;
const SHOW_EVERY_MS = 250;
const NEAR_END = 24;

interface Output {
  lines: Line[];
  isCut: boolean;
  done: boolean;
}

async function* follow(
  client: BerthClient,
  job: string,
  choice: Pick<LogOptions, 'task' | 'untilMs' | 'signal'>,
): AsyncGenerator<Output> {
  const tail = new LogTail();
  // One line more than is kept shows that there are more.
  const options = {
    ...choice,
    tail: KEPT_LINES + 1,
    tailBytes: TAIL_BYTES,
    follow: choice.untilMs === undefined,
  };
  for await (const { chunks, done } of client.logPages(job, options)) {
    tail.add(chunks);
    yield { lines: tail.lines, isCut: tail.isCut, done: done && options.follow };
    if (chunks.length < 2) await sleep(SHOW_EVERY_MS);
    await untilVisible();
  }
}

const Lines = memo(function Lines({ output, byTask }: { output: Output; byTask: boolean }): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [output]);
  return (
    <div
      className="log"
      role="log"
      aria-live="off"
      tabIndex={0}
      ref={box}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
        (isAtEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_END)
      }
    >
      {output.isCut && <div className="remark">Only the end is shown; "berth logs" prints the rest.</div>}
      {output.lines.map((line) => (
        <div key={line.id} className={line.kind} data-task={byTask ? line.task : undefined}>
          {shownText(line)}
        </div>
      ))}
    </div>
  );
});

export function Logs({ job }: { job: JobDetail }): ReactNode {
  const { client } = useConnection();
  const [task, setTask] = useChosenTask();
  const [at, nowMs] = [useAt(), useNowMs()];
  // All that an ended job wrote belongs to it, however its nodes' clocks went.
  const untilMs = at === undefined || hasEnded(job) ? undefined : nowMs;
  const [tries, setTries] = useState(0);
  const [output, setOutput] = useState<Output | Error>();
  const { tasks, indexes } = job.spec;
  const ranges = useMemo(() => indexesOf({ tasks, indexes }), [tasks, indexes]);
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const show = async (): Promise<void> => {
      for await (const next of follow(client, job.id, { task, untilMs, signal }))
        if (!signal.aborted) setOutput(next);
    };
    setOutput(undefined);
    show().catch((error: Error) => signal.aborted || setOutput(error));
    return () => leaving.abort();
  }, [client, job.id, task, untilMs, tries]);

  function body(): ReactNode {
    if (task !== undefined && !ranges.some(([start, end]) => start <= task && task < end))
      return <Empty title={`There is no task ${task}; the job has ${formatIndexes(ranges, 10)}`} />;
    if (!output) return <Loading />;
    if (output instanceof Error) return <Failed error={output} retry={() => setTries(tries + 1)} />;
    if (output.lines.length === 0)
      return <Empty title={output.done ? 'Nothing was printed' : 'No output yet'} />;
    return <Lines output={output} byTask={job.tasks.total > 1 && task === undefined} />;
  }
  const chooser = job.tasks.total > 1 && (
    <input
      className="short"
      type="number"
      min={ranges[0]?.[0]}
      max={(ranges.at(-1)?.[1] ?? 1) - 1}
      placeholder="All tasks"
      value={task ?? ''}
      onChange={({ target }) => setTask(/^\d+$/.test(target.value) ? Number(target.value) : undefined)}
    />
  );
  return (
    <Panel title="Logs" tools={chooser && <label className="check">Task {chooser}</label>}>
      <div className={task === undefined ? undefined : 'task-log'}>{body()}</div>
    </Panel>
  );
}
