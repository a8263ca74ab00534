import { useMemo, type ReactNode } from 'react';
import {
  countIndexes,
  formatIndexes,
  indexesOf,
  jobState,
  type IndexRange,
  type JobDetail,
  type JobState,
  type TaskCell,
} from '#contracts';
import { useChosenTask } from '../jobs/chosen-task.js';
import { useAnswer } from '../live/connection.js';
import { Choice, Search } from '../parts/controls.js';
import { formatCount, formatWord } from '../parts/format.js';
import { Panel } from '../parts/layout.js';
import { Empty, Loaded } from '../parts/states.js';
import { useParameter } from '../shell/route.js';
import { boundsOf, cellsWith, indexesIn, listOf, matchesWords, within } from './filters.js';
import { useParameters } from './parameters.js';
import { STATES, TaskGrid } from './task-grid.js';
import { NO_TASK, TaskTable } from './task-table.js';

/** The browser reads the parameters that it searches. */
const SEARCHED_TASKS = 20_000;

function stateOptions(cells: TaskCell[], listed: JobState | undefined): [string, ReactNode][] {
  const options = STATES.flatMap((state): [string, ReactNode][] => {
    const count = cells.reduce((sum, { states }) => sum + (states[state] ?? 0), 0);
    const text = (
      <>
        {formatWord(state)} <small>{formatCount(count)}</small>
      </>
    );
    return count > 0 || state === listed ? [[state, text]] : [];
  });
  return [['ALL', 'All'], ...options];
}

interface Found {
  /** In order. Absent while nothing is searched for. */
  matches?: number[];
  /** Stands in for the list. */
  obstacle?: ReactNode;
}

function useSearch(job: JobDetail, ranges: IndexRange[], words: string): Found {
  const isTooWide = countIndexes(ranges) > SEARCHED_TASKS;
  const isOn = words !== '' && !isTooWide;
  const answer = useParameters(
    job,
    useMemo(() => (isOn ? indexesIn(ranges) : []), [isOn, ranges]),
  );
  const rows = isOn ? answer.data : undefined;
  const matches = useMemo(
    () => rows && [...rows].flatMap(([index, row]) => (matchesWords(row, words) ? index : [])),
    [rows, words],
  );
  if (!words) return {};
  if (isTooWide)
    return {
      obstacle: (
        <Empty title="Open a cell first">
          Parameters are searched in up to {formatCount(SEARCHED_TASKS)} tasks.
        </Empty>
      ),
    };
  return matches ? { matches } : { obstacle: <Loaded answer={answer}>{() => null}</Loaded> };
}

/** The tasks of an array or gang: a grid of them all, and a list of those that the filters leave. */
export function Tasks({ job }: { job: JobDetail }): ReactNode {
  const [state, setState] = useParameter('state');
  const [node, setNode] = useParameter('node');
  const [words, setWords] = useParameter('where');
  const [block, setBlock] = useParameter('tasks');
  const [chosen, choose] = useChosenTask();
  const bounds = useMemo(() => boundsOf(block), [block]);
  const { tasks, indexes, parameters } = job.spec;
  const ranges = useMemo(() => within(indexesOf({ tasks, indexes }), bounds), [tasks, indexes, bounds]);
  const { matches, obstacle } = useSearch(job, ranges, parameters ? words : '');
  const answer = useAnswer('task.map', { job: job.id, ...bounds });
  const cells = answer.data?.cells ?? [];

  const asked = jobState.safeParse(state).data;
  // Failures come first, until the visitor asks for something else.
  const isUnfiltered = !state && !node && !words;
  const listed = isUnfiltered && cells.some(({ states }) => states.FAILED) ? 'FAILED' : asked;
  const hasMatch = matches && cellsWith(cells, matches);
  const wanted = cells.map((cell, at) => (!asked || !!cell.states[asked]) && (hasMatch?.[at] ?? true));
  const among = matches ? listOf(matches) : bounds && formatIndexes(ranges);
  const filter = { states: listed && [listed], tasks: among, node: node || undefined };

  const tools = (
    <>
      {bounds && (
        <>
          Tasks {bounds.first}–{bounds.last}
          <button onClick={() => setBlock('')}>Show all {formatCount(tasks)}</button>
        </>
      )}
      {parameters && <Search label="Parameters" value={words} onChange={setWords} />}
      <Search label="Node" value={node} onChange={setNode} secondary />
      <Choice
        label="State"
        value={listed ?? 'ALL'}
        onChange={setState}
        options={stateOptions(cells, listed)}
      />
    </>
  );
  return (
    <Panel title="Tasks" tools={tools}>
      <Loaded answer={answer}>
        {(map) => (
          <>
            <TaskGrid
              {...map}
              job={job}
              wanted={wanted}
              chosen={chosen}
              onPick={({ first, last }) => (first === last ? choose(first) : setBlock(`${first}-${last}`))}
            />
            {obstacle ?? (among === '' ? NO_TASK : <TaskTable job={job} filter={filter} />)}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
