import { useState, type ReactNode } from 'react';
import type { Result, ShareHistory } from '#contracts';
import { Chart, type Pointer } from '../parts/chart.js';
import { Figure, Panel } from '../parts/layout.js';
import { spanAt } from '../parts/plot.js';
import { figuresAt, figuresOf, useShareHistory, type Figures } from './history.js';
import { ProjectTree, SHARE_KEY } from './project-tree.js';
import type { Resource } from './resources.js';

interface Props {
  report: Result<'shares'>;
  /** Empty for the whole cluster. */
  project: string;
  resource: Resource;
}

interface TotalsProps extends Props {
  capacity: number;
  history: ShareHistory | undefined;
  pointer: Pointer;
}

/** The present is known exactly if one page has all that it is the sum of. Else it is the latest sample. */
function presentOf({ report: { rows, next }, project, resource }: Props): Figures | undefined {
  const parts = rows.filter((row) =>
    project ? row.kind === 'project' && row.project === project : row.depth === 0,
  );
  if (project ? parts.length === 0 : next !== undefined) return undefined;
  const sum = (name: keyof Figures): number =>
    parts.reduce((total, row) => total + figuresOf(row, resource)[name], 0);
  return { entitled: sum('entitled'), held: sum('held'), waiting: sum('waiting') };
}

function Totals(props: TotalsProps & { present: Figures | undefined }): ReactNode {
  const { report, project, resource, capacity, history, pointer, present } = props;
  const { title, format } = resource;
  const { spans: past = [], cluster, projects = [] } = history ?? {};
  const series = project ? projects.find((it) => it.project === project) : cluster;
  const [pointedMs] = pointer;
  // The last span is a mean, so the present follows it.
  const endMs = past.at(-1)?.untilMs;
  const isExtended = present && series && endMs !== undefined;
  const spans = isExtended ? [...past, { fromMs: endMs, untilMs: endMs }] : past;
  const amountsOf = (name: keyof Figures): number[] => [
    ...(series?.[name] ?? []),
    ...(isExtended ? [present[name]] : []),
  ];
  const shown =
    (pointedMs === undefined && present) ||
    figuresAt(history, series, pointedMs ?? spans.at(-1)?.untilMs ?? 0);
  const [held, waiting] = [`${title} held by ${project || 'all projects'}`, `${title} waited for`];
  const caption = shown && (project ? `and entitled to ${format(shown.entitled)}` : `of ${format(capacity)}`);
  return (
    <div className="figures share-totals">
      <Figure title={held} value={shown ? format(shown.held) : '–'} of={caption ?? 'not recorded'}>
        <Chart
          title={held}
          tone="busy"
          amounts={amountsOf('held')}
          ceiling={
            project
              ? amountsOf('entitled')
              : [
                  ...(cluster?.capacity ?? []),
                  ...(isExtended ? [resource.amountIn(report.capacity) ?? 0] : []),
                ]
          }
          {...{ spans, pointer, format }}
        />
      </Figure>
      <Figure title={waiting} value={shown ? format(shown.waiting) : '–'}>
        <Chart title={waiting} tone="warn" amounts={amountsOf('waiting')} {...{ spans, pointer, format }} />
      </Figure>
    </div>
  );
}

/** One page of the tree, under the charts of its root. */
export function Projects({
  isFirstPage,
  pager,
  ...props
}: Props & { isFirstPage: boolean; pager: ReactNode }): ReactNode {
  const { report, project, resource } = props;
  const pointer = useState<number>();
  const names = report.rows.flatMap((row) => (row.kind === 'project' && row.project) || []);
  const { data: history, error } = useShareHistory(
    [...new Set([...names, project])].filter(Boolean),
    resource.name,
  );
  const pointed = history?.cluster.capacity[spanAt(history.spans, pointer[0] ?? -1)];
  const shared = { resource, history, pointer, capacity: pointed ?? resource.amountIn(report.capacity) ?? 0 };
  return (
    <>
      {error && <p className="notice warn">The charts may be out of date: {error.message}</p>}
      <Totals {...props} {...shared} present={isFirstPage ? presentOf(props) : undefined} />
      <Panel title="Projects" tools={SHARE_KEY}>
        <ProjectTree rows={report.rows} chosen={project} {...shared} />
        {pager}
      </Panel>
    </>
  );
}
