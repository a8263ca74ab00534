import type { ReactNode } from 'react';
import { useAnswer } from '../live/connection.js';
import { Choice } from '../parts/controls.js';
import { Heading, Panel } from '../parts/layout.js';
import { Pager } from '../parts/pager.js';
import { PeriodChoice } from '../parts/period.js';
import { Loaded } from '../parts/states.js';
import { hrefWith, useParameter } from '../shell/route.js';
import { Line } from './line.js';
import { Projects } from './projects.js';
import { RESERVATION_KEY, Reservations } from './reservations.js';
import { resourcesOf } from './resources.js';

const ROWS = 25;
const LENGTHS: [string, string][] = [
  ['', 'First 10'],
  ['25', '25'],
  ['100', '100'],
];

function Shares(): ReactNode {
  const [project] = useParameter('project');
  const [asked, setResource] = useParameter('resource');
  // The cursors that lead to the page. None has a line break in it.
  const [after, setAfter] = useParameter('after');
  const trail = after.split('\n').filter(Boolean);
  const answer = useAnswer('shares', {
    project: project || undefined,
    owners: !!project,
    after: trail.at(-1),
    limit: ROWS,
  });
  const { all, chosen } = resourcesOf(answer.data?.capacity ?? {}, asked);
  const options = all.map(({ name, title }): [string, string] => [name, title]);
  const pager = (next: string | undefined): ReactNode => (
    <Pager
      label={`Page ${trail.length + 1}`}
      back={trail.length > 0 ? () => setAfter(trail.slice(0, -1).join('\n')) : undefined}
      on={
        next === undefined || next === trail.at(-1) ? undefined : () => setAfter([...trail, next].join('\n'))
      }
    />
  );
  return (
    <>
      <Heading
        title={project ? `Shares of ${project}` : 'Shares'}
        tools={
          <>
            {answer.data && (
              <Choice label="Resource" value={chosen.name} onChange={setResource} options={options} />
            )}
            <PeriodChoice />
          </>
        }
      >
        {project && <a href={hrefWith({ project: '', after: '' })}>All projects</a>}
      </Heading>
      <Loaded answer={answer}>
        {(report) => (
          <Projects
            // The history of another resource must not stay while this one's loads.
            key={chosen.name}
            report={report}
            project={project}
            resource={chosen}
            isFirstPage={trail.length === 0}
            pager={pager(report.next)}
          />
        )}
      </Loaded>
    </>
  );
}

function Waiting(): ReactNode {
  const [typed, setLength] = useParameter('line');
  const length = LENGTHS.some(([key]) => key === typed) ? typed : '';
  const answer = useAnswer('line', { limit: Number(length) || 10 });
  const isLong = length !== '' || !!answer.data?.behind;
  return (
    <>
      <Panel
        title="The line"
        tools={isLong && <Choice label="Length" value={length} onChange={setLength} options={LENGTHS} />}
      >
        <Loaded answer={answer}>{(report) => <Line report={report} />}</Loaded>
      </Panel>
      {answer.data && (
        <Panel title="Reservations" tools={RESERVATION_KEY}>
          <Reservations report={answer.data} />
        </Panel>
      )}
    </>
  );
}

export function SharesPage(): ReactNode {
  return (
    <>
      <Shares />
      <Waiting />
    </>
  );
}
