import type { Compared } from '#domain/whatif';
import { plain } from '../../output/print.js';
import { formatTable, type Columns } from '../../output/table.js';
import {
  changeOf,
  formatNumber,
  formatRecorded,
  formatValue,
  isShown,
  MEASURES,
  projectMeasures,
  valuesOf,
} from './measures.js';
import { formatChanges, formatScope, many, remarksOf, shortName } from './remarks.js';
import type { Report } from './report.js';

const SHOWN_PROJECTS = 20;

function formatTotals(all: Compared): Promise<string> {
  const { before, after } = all;
  return formatTable(
    MEASURES.filter((measure) => isShown(all, measure)),
    {
      'IN ALL': ({ label }) => label,
      RECORDED: (measure) => formatRecorded(all, measure),
      [after ? 'BEFORE' : 'REPLAYED']: (measure) => formatValue(before[measure.field], measure),
      AFTER: (measure) => after && formatValue(after[measure.field], measure),
      CHANGE: (measure) => changeOf(all, measure)?.text,
    },
  );
}

async function formatProjects({ all, projects }: Report): Promise<string> {
  const columns: Columns<Report['projects'][number]> = {
    PROJECT: ({ project }) => shortName(project),
    TASKS: ({ tasks }) => formatNumber(tasks),
  };
  for (const measure of projectMeasures(all))
    columns[measure.label.toUpperCase()] = (row) =>
      [...new Set(valuesOf(row, measure).map((value) => formatValue(value, measure)))].join(' -> ');
  const table = await formatTable(projects.slice(0, SHOWN_PROJECTS), columns);
  const more = projects.length - SHOWN_PROJECTS;
  return more > 0 ? `${table}\nand ${many(more, 'smaller project')}; --json lists them all` : table;
}

export async function formatReport(report: Report): Promise<string> {
  const lines = (sentences: (string | undefined)[]): string =>
    sentences.flatMap((sentence) => (sentence === undefined ? [] : plain(sentence))).join('\n');
  return [
    lines([formatScope(report), formatChanges(report)]),
    await formatTotals(report.all),
    ...(report.projects.length > 1 ? [await formatProjects(report)] : []),
    lines(remarksOf(report)),
  ].join('\n\n');
}
