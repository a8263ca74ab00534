// The table of `berth shares`. Each row is told in the resource that counts for it, and in any other that it has terms for.
import {
  formatBytes,
  formatDuration,
  formatList,
  type Quota,
  type ShareRow,
  type SharesReport,
} from '#contracts';
import { amountIn, type Amounts, amountsOfQuota, modelOf, tellAmount } from '#domain/cluster';
import { shortened } from '../output/format.js';
import { formatTable } from '../output/table.js';

export interface Layout {
  /** Every resource, and whole names. */
  wide?: boolean;
  /** Its terms are told below the table. */
  project?: string;
}

interface Line {
  row: ShareRow;
  resource: string | undefined;
  isFirst: boolean;
}

const NAME_WIDTH = 24;
const RESOURCE_WIDTH = 12;
/** Deeper rows are indented no further. */
const MAX_INDENT = 6;
const LABELS = new Map([
  ['gpu', 'GPUs'],
  ['cpu', 'cores'],
]);

const isPlain = (resource: string): boolean => modelOf(resource) === undefined;

function labelOf(resource: string): string {
  return isPlain(resource) ? (LABELS.get(resource) ?? resource) : `${modelOf(resource)} GPUs`;
}

function nameOf({ kind, project = '', owner }: ShareRow): string {
  return { project, own: '(its own jobs)', owner: `@${owner}`, others: '(other projects)' }[kind];
}

/** To about three figures, but whole numbers stay whole. */
function formatAmount(resource: string, amount: number): string {
  if (amount === 0) return '0';
  if (resource === 'memory')
    return amount < 2 ** 20
      ? '<1Mi'
      : formatBytes(amount).replace(/[\d.]+/, (figure) => rounded(Number(figure)));
  return amount < 5 ? '<0.01' : rounded(amount / 1000);
}

function formatWeight(weight: number): string {
  const short = Number(weight.toPrecision(6));
  return short < 1e6 ? String(short) : Number(short.toPrecision(2)).toExponential().replace('+', '');
}

function rounded(figure: number): string {
  return String(Number(figure.toFixed(figure < 10 ? 2 : figure < 100 ? 1 : 0)));
}

/** Of which it holds and wants the largest part of the cluster, or else has used it. */
function dominantOf({ held, waiting, recent }: ShareRow, capacity: Amounts): string | undefined {
  for (const figures of [[held, waiting], [recent]].map((quotas) => quotas.map(amountsOfQuota))) {
    const partOf = (resource: string): number =>
      figures.reduce((sum, amounts) => sum + amountIn(amounts, resource), 0) / (capacity.get(resource) ?? 1);
    const used = figures.flatMap((amounts) => [...amounts.keys()].filter(isPlain));
    const [most] = used.sort((a, b) => partOf(b) - partOf(a) || Number(b === 'gpu') - Number(a === 'gpu'));
    if (most) return most;
  }
  return undefined;
}

function linesOf(row: ShareRow, capacity: Amounts, wide?: boolean): Line[] {
  const namesIn = (...quotas: (Quota | undefined)[]): string[] =>
    quotas.flatMap((it) => [...amountsOfQuota(it).keys()]);
  const used = wide ? namesIn(row.held, row.waiting, row.recent) : [];
  const resources = [
    ...new Set([dominantOf(row, capacity) ?? [], namesIn(row.guarantee, row.limit), used].flat()),
  ];
  return (resources.length > 0 ? resources : [undefined]).map((resource, at) => ({
    row,
    resource,
    isFirst: at === 0,
  }));
}

function tellAmounts(amounts: Amounts): string {
  return formatList(
    [...amounts].map((entry) => tellAmount(...entry)),
    'and',
    8,
  );
}

function tellTerms({ project, terms = {} }: ShareRow): string[] {
  const { ownerLimit, maxPriority, urgentPriority, defaultTimeoutMs, maxTimeoutMs } = terms;
  const lines = [
    ownerLimit && `each owner may hold ${tellAmounts(amountsOfQuota(ownerLimit))}`,
    maxPriority !== undefined && `the highest priority is ${maxPriority}`,
    urgentPriority && `work of priority ${urgentPriority} or more goes before that of other projects`,
    defaultTimeoutMs && `a job that names no timeout gets ${formatDuration(defaultTimeoutMs)}`,
    maxTimeoutMs && `the longest timeout is ${formatDuration(maxTimeoutMs)}`,
  ].flatMap((line) => (line ? `  ${line}` : []));
  return lines.length > 0 ? ['', `In ${project}:`, ...lines] : [];
}

export async function formatShares(report: SharesReport, { wide, project }: Layout = {}): Promise<string> {
  const { rows, halfLifeMs } = report;
  const capacity = amountsOfQuota(report.capacity);
  const offered = new Map([...capacity].filter(([resource]) => isPlain(resource)));
  const opening = offered.size > 0 ? `The nodes have ${tellAmounts(offered)}.` : 'The cluster has no nodes.';
  if (rows.length === 0)
    return `${opening}\nNo project has had work lately, and none is applied. Projects share equally, and so do their owners.`;

  const cut = (text: string, width: number): string => (wide ? text : shortened(text, width));
  const term =
    (name: 'guarantee' | 'limit') =>
    ({ row, resource = '' }: Line): string | undefined => {
      const amount = amountsOfQuota(row[name]).get(resource);
      return amount === undefined ? undefined : formatAmount(resource, amount);
    };
  const figure =
    (name: 'entitled' | 'held' | 'recent' | 'waiting') =>
    ({ row, resource }: Line): string =>
      resource ? formatAmount(resource, amountIn(amountsOfQuota(row[name]), resource)) : '0';
  const table = await formatTable(
    rows.flatMap((row) => linesOf(row, capacity, wide)),
    {
      PROJECT: ({ row, isFirst }) =>
        isFirst
          ? cut('  '.repeat(wide ? row.depth : Math.min(row.depth, MAX_INDENT)) + nameOf(row), NAME_WIDTH)
          : '',
      WEIGHT: ({ row, isFirst }) => (isFirst ? formatWeight(row.weight) : ''),
      RESOURCE: ({ resource }) => resource && cut(labelOf(resource), RESOURCE_WIDTH),
      GUARANTEE: term('guarantee'),
      LIMIT: term('limit'),
      ENTITLED: figure('entitled'),
      HOLDS: figure('held'),
      RECENT: figure('recent'),
      WAITING: figure('waiting'),
    },
  );
  const named = rows.find((row) => row.kind === 'project' && row.project === project);
  return [
    opening,
    '',
    table,
    ...(named ? tellTerms(named) : []),
    '',
    'ENTITLED is its part, were the nodes divided anew among all that runs and waits.',
    `RECENT is what it has held on average, where use of ${formatDuration(halfLifeMs)} ago counts half.`,
  ].join('\n');
}
