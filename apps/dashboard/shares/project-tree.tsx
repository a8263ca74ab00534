import type { ReactNode } from 'react';
import type { ShareHistory, ShareRow, ShareSeries } from '#contracts';
import { Chart, type Pointer } from '../parts/chart.js';
import { formatCount } from '../parts/format.js';
import { Empty } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { hrefWith } from '../shell/route.js';
import { figuresAt, figuresOf, type Figures } from './history.js';
import { Key } from './key.js';
import type { Resource } from './resources.js';

const INDENT_PX = 16;
/** Deeper rows are indented no further. */
const MAX_DEPTH = 6;

function Name({
  row: { kind, project, owner, depth },
  chosen,
}: {
  row: ShareRow;
  chosen: string;
}): ReactNode {
  const words = { project, own: 'Its own jobs', owner: `@${owner}`, others: 'Other projects' }[kind];
  return (
    <span
      className={depth > 0 ? 'branch' : undefined}
      style={{ marginLeft: INDENT_PX * Math.max(Math.min(depth, MAX_DEPTH) - 1, 0) }}
    >
      {kind !== 'project' ? (
        <span className={kind === 'owner' ? undefined : 'muted'}>{words}</span>
      ) : project === chosen ? (
        <strong>{words}</strong>
      ) : (
        <a href={hrefWith({ project, after: '' })}>{words}</a>
      )}
    </span>
  );
}

/** The whole bar is the cluster. What waits may run over its end. */
function ShareBar({
  figures,
  capacity,
  resource,
}: {
  figures: Figures;
  capacity: number;
  resource: Resource;
}): ReactNode {
  const { held, waiting, entitled } = figures;
  const { format } = resource;
  const percent = (amount: number): string => `${Math.min((100 * amount) / (capacity || 1), 100)}%`;
  const words = `Holds ${format(held)} of ${format(capacity)}, is entitled to ${format(entitled)}, waits for ${format(waiting)}`;
  return (
    <span className="share-bar" role="img" aria-label={words} title={words}>
      <i className="holding" style={{ width: percent(held) }} />
      <i className="wanting" style={{ width: percent(waiting) }} />
      {entitled > 0 && <i className="entitled" style={{ left: percent(entitled) }} />}
    </span>
  );
}

export const SHARE_KEY = <Key marks={{ holding: 'Holds', wanting: 'Waits for', entitled: 'Entitled to' }} />;

interface Props {
  rows: ShareRow[];
  chosen: string;
  resource: Resource;
  /** At the moment that is pointed at. */
  capacity: number;
  history: ShareHistory | undefined;
  pointer: Pointer;
}

export function ProjectTree({ rows, chosen, resource, capacity, history, pointer }: Props): ReactNode {
  const [pointedMs] = pointer;
  const seriesOf = (row: ShareRow): ShareSeries | undefined =>
    row.kind === 'project' ? history?.projects.find(({ project }) => project === row.project) : undefined;
  const shownOf = (row: ShareRow): Figures | undefined =>
    pointedMs === undefined ? figuresOf(row, resource) : figuresAt(history, seriesOf(row), pointedMs);
  const amount = (value: number | undefined): ReactNode =>
    value === undefined ? undefined : (
      <span className={value > 0 ? 'amount' : 'amount muted'}>{resource.format(value)}</span>
    );
  const chart =
    (figure: 'held' | 'waiting') =>
    (row: ShareRow): ReactNode => {
      const series = seriesOf(row);
      return (
        history &&
        series && (
          <Chart
            title={`What ${row.project} ${figure === 'held' ? 'held' : 'waited for'}`}
            tone={figure === 'held' ? 'busy' : 'warn'}
            spans={history.spans}
            amounts={series[figure]}
            ceiling={figure === 'held' ? series.entitled : undefined}
            pointer={pointer}
          />
        )
      );
    };
  return (
    <div className="project-tree">
      <Table
        rows={rows}
        keyOf={({ kind, project, owner, parent }) => [kind, project, owner, parent].join(' ')}
        empty={
          <Empty title="No project has had work lately">
            Projects share equally, unless you apply them with weights, guarantees or limits.
          </Empty>
        }
        columns={{
          Project: (row) => <Name row={row} chosen={chosen} />,
          Share: (row) => {
            const figures = shownOf(row);
            return figures && <ShareBar {...{ figures, capacity, resource }} />;
          },
          Holds: (row) => amount(shownOf(row)?.held),
          Entitled: (row) => amount(shownOf(row)?.entitled),
          Waiting: (row) => amount(shownOf(row)?.waiting),
          'Held and entitled over time': chart('held'),
          'Waiting over time': chart('waiting'),
          Weight: ({ weight }) => formatCount(weight),
          Guarantee: ({ guarantee }) => amount(resource.amountIn(guarantee)),
          Limit: ({ limit }) => amount(resource.amountIn(limit)),
        }}
      />
    </div>
  );
}
