import type { ReactNode } from 'react';
import { jobState } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { Choice, Search } from '../parts/controls.js';
import { formatWord } from '../parts/format.js';
import { Heading } from '../parts/layout.js';
import { useCursor } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { useParameter } from '../shell/route.js';
import { JobTable } from './job-table.js';

const ROWS = 50;
const STATES = jobState.options.map((state): [string, string] => [state, formatWord(state)]);

export function JobsPage(): ReactNode {
  const [search, setSearch] = useParameter('search');
  const [project, setProject] = useParameter('project');
  const [state, setState] = useParameter('state');
  const known = jobState.safeParse(state).data;
  const filter = { search, projectSearch: project || undefined, states: known && [known] };
  const { cursor, pager } = useCursor('page', JSON.stringify(filter));
  const answer = useAnswer('job.list', { ...filter, before: cursor, limit: ROWS });

  const tools = (
    <>
      <Search label="Search id, name or command" value={search} onChange={setSearch} />
      <Search label="Project" value={project} onChange={setProject} secondary />
      <Choice label="State" value={state} onChange={setState} options={[['', 'All'], ...STATES]} />
    </>
  );
  const empty =
    search || project || state ? (
      <Empty title="No job matches" />
    ) : (
      <Empty title="No jobs yet">
        Submit one with <code>berth run -- echo hello</code>.
      </Empty>
    );
  return (
    <>
      <Heading title="Jobs" tools={tools} />
      <div className="panel">
        <Loaded answer={answer}>
          {({ jobs, next }) => (
            <>
              <JobTable
                jobs={jobs}
                empty={
                  next === undefined ? (
                    empty
                  ) : (
                    <Empty title="No match so far; older jobs are on the next page" />
                  )
                }
              />
              {pager(next)}
            </>
          )}
        </Loaded>
      </div>
    </>
  );
}
