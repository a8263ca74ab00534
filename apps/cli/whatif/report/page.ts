// One page that needs no other file, no network and no script. Only the largest projects are on it, and time is cut
// into a fixed number of slices, so that its size does not grow with the history.
import { formatDuration, formatList } from '#contracts';
import { timelineOf, WAIT_BOUNDS_MS, waitHistograms } from '#domain/whatif';
import type { Compared, Replays, Timeline } from '#domain/whatif';
import { barChart, histogram, timeChart } from './charts.js';
import { markup, type Markup } from './markup.js';
import {
  changeOf,
  CORE_USE,
  COST,
  formatNumber,
  formatRecorded,
  formatValue,
  GPU_USE,
  isShown,
  MEAN_WAIT,
  MEASURES,
  P95_WAIT,
  projectMeasures,
  SLOWDOWN,
  valuesOf,
  type Measure,
} from './measures.js';
import { formatScope, hasDates, many, remarksOf, shortName } from './remarks.js';
import type { Report } from './report.js';
import { STYLE } from './style.js';

const SLICES = 160;
const CHARTED_PROJECTS = 8;
const LISTED_PROJECTS = 50;
const KEY = markup`<p class="key"><span class="before">before</span><span class="after">after</span></p>`;

interface Card {
  title: string;
  caption?: string;
  isWide?: boolean;
  hasKey?: boolean;
}

function card({ title, caption, isWide, hasKey }: Card, content: Markup): Markup {
  return markup`<section class="${isWide && 'wide'}"><header><h2>${title}</h2>${hasKey && KEY}</header>
${caption && markup`<p>${caption}</p>`}<div>${content}</div></section>
`;
}

function change(compared: Compared, measure: Measure): Markup {
  const { verdict, text } = changeOf(compared, measure) ?? {};
  return markup`<span class="${verdict}">${text}</span>`;
}

function tiles(all: Compared): Markup {
  const shown = [MEAN_WAIT, P95_WAIT, SLOWDOWN, isShown(all, GPU_USE) ? GPU_USE : CORE_USE, COST]
    .filter((measure) => isShown(all, measure))
    .map((measure) => {
      const [before, after] = valuesOf(all, measure).map((value) => formatValue(value, measure));
      return markup`<section><h2>${measure.label}</h2><strong>${after ?? before}</strong>
${after && markup`<p>${after === before ? 'as before' : markup`was ${before}<br>${change(all, measure)}`}</p>`}</section>`;
    });
  return markup`<div class="tiles">${shown}</div>`;
}

function table(headings: string[], rows: [string, ...(Markup | string | undefined)[]][]): Markup {
  const body = rows.map(
    ([name, ...cells]) =>
      markup`<tr><th scope="row">${name}</th>${cells.map((cell) => markup`<td>${cell}</td>`)}</tr>\n`,
  );
  return markup`<table><thead><tr>${headings.map((heading) => markup`<th>${heading}</th>`)}</tr></thead><tbody>${body}</tbody></table>`;
}

function totals(all: Compared): Markup {
  const headings = [
    '',
    ...(all.recorded ? ['Recorded'] : []),
    ...(all.after ? ['Before', 'After', 'Change'] : ['Replayed']),
  ];
  return table(
    headings,
    MEASURES.filter((measure) => isShown(all, measure)).map((measure) => [
      measure.label,
      ...(all.recorded ? [formatRecorded(all, measure)] : []),
      ...valuesOf(all, measure).map((value) => formatValue(value, measure)),
      ...(all.after ? [change(all, measure)] : []),
    ]),
  );
}

function overTime(report: Report, { before, after }: Replays): Markup[] {
  const { startMs, endMs } = report.period;
  const axis = {
    startMs,
    endMs: Math.max(startMs + 1, endMs, before.toMs, after?.toMs ?? endMs),
    hasDates: hasDates(report),
  };
  const timelines = (after ? [before, after] : [before]).map((outcome) => timelineOf(outcome, axis, SLICES));
  const means = `Means over ${formatDuration((axis.endMs - startMs) / SLICES)}${axis.hasDates ? '; times are UTC' : ''}.`;
  const chart = (title: string, amount: keyof Timeline, ceiling?: keyof Timeline): Markup => {
    const runs = timelines.map((each) => ({ amounts: each[amount], ceiling: ceiling && each[ceiling] }));
    const caption = ceiling ? `${means} The dashed line is all that the nodes have.` : means;
    return card({ title, caption, isWide: true, hasKey: !!after }, timeChart(title, axis, runs));
  };
  return [
    ...(isShown(report.all, GPU_USE) ? [chart('GPUs in use', 'gpus', 'gpuCapacity')] : []),
    chart('Cores in use', 'cores', 'coreCapacity'),
    chart('Tasks waiting', 'waiting'),
  ];
}

function waits(replays: Replays): Markup {
  const title = 'How long tasks waited';
  const edges = ['0', ...WAIT_BOUNDS_MS.map(formatDuration), 'more'];
  return card(
    { title, caption: 'The share of tasks in each range.', hasKey: !!replays.after },
    histogram(title, edges, waitHistograms(replays)),
  );
}

function largest(shown: number, { projects }: Report): string {
  return projects.length > shown
    ? `The ${shown} that held the most, of ${many(projects.length, 'project')}.`
    : 'In order of what they held.';
}

function projectChart(report: Report, measure: Measure): Markup {
  const title = `${measure.label} by project`;
  const rows = report.projects
    .slice(0, CHARTED_PROJECTS)
    .map((row) => ({ name: row.project, values: valuesOf(row, measure) }));
  return card(
    { title, caption: largest(CHARTED_PROJECTS, report), hasKey: !!report.all.after },
    barChart(title, rows, measure.format),
  );
}

function projectTable(report: Report): Markup {
  const measures = projectMeasures(report.all);
  const cell = (row: Compared, measure: Measure): Markup | string | undefined => {
    const [before, after = before] = valuesOf(row, measure).map((value) => formatValue(value, measure));
    return after === before
      ? before
      : markup`<small>${before} &rarr;</small> <span class="${changeOf(row, measure)?.verdict}">${after}</span>`;
  };
  return card(
    { title: 'Projects', caption: largest(LISTED_PROJECTS, report), isWide: true },
    table(
      ['Project', 'Tasks', ...measures.map(({ label }) => label)],
      report.projects
        .slice(0, LISTED_PROJECTS)
        .map((row) => [
          shortName(row.project),
          formatNumber(row.tasks),
          ...measures.map((measure) => cell(row, measure)),
        ]),
    ),
  );
}

export function formatPage(report: Report, replays: Replays): string {
  const { all, changes, projects } = report;
  const title = changes.length > 0 ? `What if: ${formatList(changes)}` : 'A replay, with nothing changed';
  const remarks = remarksOf(report).map((remark) => markup`<li>${remark}</li>`);
  const use = isShown(all, GPU_USE) ? GPU_USE : CORE_USE;
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${STYLE}</style>
</head>
<body class="${!all.after && 'single'}">
<h1>${title}</h1>
<p>${formatScope(report)}</p>
<main>
${tiles(all)}
${card({ title: 'In all' }, totals(all))}
${waits(replays)}
${card({ title: 'Notes', isWide: true }, markup`<ul>${remarks}</ul>`)}
${overTime(report, replays)}
${projects.length > 1 && [projectChart(report, MEAN_WAIT), projectChart(report, use), projectTable(report)]}
</main>
</body>
</html>
`.text;
}
