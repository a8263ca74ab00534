import type { NodeSummary } from '#client';
import { formatHostList } from '../host-list.js';
import { clientFor } from '../job-ids.js';
import { printLines, refuse } from '../messages.js';
import { Options, Syntax } from '../options/getopt.js';
import { hostNames } from '../options/values.js';
import { DEFAULT_PARTITION, listNodes, partitionsOfNode } from '../partitions.js';
import { checkClusters } from './job-filter.js';
import {
  cpusOn,
  featureListOf,
  gresOn,
  megabytes,
  reasonOn,
  SHORT_STATES,
  stateOf,
  usedCpusOn,
} from './node-fields.js';
import { formatColumns, letterColumns, namedColumns, type Column, type Field } from './table.js';

// prettier-ignore
const SYNTAX = new Syntax('sinfo [OPTIONS]', [
  'all|a', 'clusters|M=', 'dead|d', 'exact|e', 'format|o=', 'Format|O=', 'list-reasons|R', 'local', 'long|l', 'noconvert', 'Node|N',
  'nodes|n=', 'noheader|h', 'partition|p=', 'responding|r', 'states|t=', 'summarize|s',
]);

/** Nodes of one partition that are alike in all that is shown. */
interface NodeRow {
  partition: string;
  nodes: NodeSummary[];
}

type NodeField = Field<NodeRow> & { isSum?: true };

const ofFirst =
  (value: (node: NodeSummary) => string | number): NodeField['value'] =>
  ({ nodes: [node] }) =>
    node ? value(node) : 'n/a';

/** Allocated, idle, other and total, where a node counts as `sizeOf` says. */
function tallyOf(
  { nodes }: NodeRow,
  sizeOf: (node: NodeSummary) => number,
  usedOf: (node: NodeSummary) => number,
): number[] {
  const sum = (of: (node: NodeSummary) => number): number =>
    nodes.reduce((total, node) => total + of(node), 0);
  const [used, idle, total] = [
    sum(usedOf),
    sum((node) => (reasonOn(node) ? 0 : sizeOf(node) - usedOf(node))),
    sum(sizeOf),
  ];
  return [used, idle, total - used - idle, total];
}

const nodeTallyOf = (row: NodeRow): number[] =>
  tallyOf(
    row,
    () => 1,
    (node) => Number(node.attempts + node.bundles > 0),
  );

// prettier-ignore
const FIELDS: NodeField[] = [
  { name: 'Partition', letter: 'P', value: ({ partition }) => (partition === DEFAULT_PARTITION ? `${partition}*` : partition) },
  { name: 'PartitionName', letter: 'R', title: 'PARTITION', value: ({ partition }) => partition },
  { name: 'Available', letter: 'a', title: 'AVAIL', value: () => 'up' },
  { name: 'Time', letter: 'l', title: 'TIMELIMIT', value: () => 'infinite' },
  { name: 'StateCompact', letter: 't', title: 'STATE', value: ofFirst((node) => SHORT_STATES[stateOf(node)] ?? '') },
  { name: 'StateLong', letter: 'T', title: 'STATE', value: ofFirst(stateOf) },
  { name: 'Reason', letter: 'E', value: ofFirst((node) => reasonOn(node) ?? 'none') },
  { name: 'CPUs', letter: 'c', value: ofFirst(cpusOn) },
  { name: 'Memory', letter: 'm', value: ofFirst(({ capacity }) => megabytes(capacity.memoryBytes)) },
  { name: 'AllocMem', value: ofFirst(({ used }) => megabytes(used.memoryBytes)) },
  { name: 'FreeMem', letter: 'e', title: 'FREE_MEM', value: ofFirst(({ capacity, used }) => megabytes(capacity.memoryBytes - used.memoryBytes)) },
  { name: 'Gres', letter: 'G', value: ofFirst((node) => gresOn(node)) },
  { name: 'GresUsed', title: 'GRES_USED', value: ofFirst((node) => gresOn(node, true)) },
  { name: 'Features', letter: 'f', title: 'AVAIL_FEATURES', value: ofFirst(featureListOf) },
  { name: 'features_act', letter: 'b', title: 'ACTIVE_FEATURES', value: ofFirst(featureListOf) },
  { name: 'NodeHost', letter: 'n', title: 'HOSTNAMES', value: ofFirst(({ name }) => name) },
  { name: 'NodeAddr', letter: 'o', title: 'NODE_ADDR', value: ofFirst(({ address }) => address) },
  { name: 'Nodes', letter: 'D', isSum: true, value: ({ nodes }) => nodes.length },
  { name: 'NodeList', letter: 'N', isSum: true, value: ({ nodes }) => formatHostList(nodes.map(({ name }) => name)) },
  { name: 'NodeAI', letter: 'A', title: 'NODES(A/I)', isSum: true, value: (row) => nodeTallyOf(row).slice(0, 2).join('/') },
  { name: 'NodeAIOT', letter: 'F', title: 'NODES(A/I/O/T)', isSum: true, value: (row) => nodeTallyOf(row).join('/') },
  { name: 'CPUsState', letter: 'C', title: 'CPUS(A/I/O/T)', isSum: true, value: (row) => tallyOf(row, cpusOn, usedCpusOn).join('/') },
];

function defaultFormatOf(options: Options): string {
  if (options.has('list-reasons')) return '%20E %N';
  if (options.has('Node'))
    return options.has('long') ? '%#N %.6D %#P %.11T %.4c %.6m %#f %20E' : '%#N %.6D %#P %6t';
  if (options.has('summarize')) return '%#P %.5a %.10l %.16F  %N';
  return options.has('long') ? '%#P %.5a %.10l %.6D %.11T %N' : '%#P %.5a %.10l %.6D %.6t %N';
}

function chooserOf(options: Options): (node: NodeSummary) => boolean {
  const names = options.read('nodes', hostNames);
  const states = options.list('states')?.map((state) => state.toLowerCase());
  const stray = states?.find((state) => !Object.entries(SHORT_STATES).flat().includes(state));
  if (stray) options.refuse('states', `${stray} is not one of ${Object.keys(SHORT_STATES).join(', ')}`);
  const isIn = (state: string): boolean =>
    !states ||
    [state, SHORT_STATES[state] ?? '', state.replace(/^(drain)ing/, '$1')].some((it) => states.includes(it));
  return (node) =>
    (names?.includes(node.name) ?? true) &&
    isIn(stateOf(node)) &&
    !options.has(node.state === 'DEAD' ? 'responding' : 'dead') &&
    (!options.has('list-reasons') || !!reasonOn(node));
}

function rowsOf(all: NodeSummary[], columns: Column<NodeField>[], options: Options): NodeRow[] {
  const { compare } = new Intl.Collator('en', { numeric: true });
  const nodes = all.filter(chooserOf(options)).sort((a, b) => compare(a.name, b.name));
  const partitions = options.list('partition') ?? [
    ...new Set([DEFAULT_PARTITION, ...all.flatMap(partitionsOfNode).sort()]),
  ];
  const rows = new Map<string, NodeRow & { names: Set<string> }>();
  for (const partition of partitions)
    for (const node of nodes.filter((it) => partitionsOfNode(it).includes(partition))) {
      const shown = columns.map(({ field }) => field.isSum ?? field.value({ partition, nodes: [node] }));
      const key = JSON.stringify([shown, options.has('Node') && node.name]);
      const row = rows.get(key) ?? { partition, nodes: [], names: new Set() };
      if (!row.names.has(node.name)) row.nodes.push(node);
      rows.set(key, { ...row, names: row.names.add(node.name) });
    }
  // Tools look for the default partition, also while the pool is scaled to nothing.
  return all.length === 0 && !options.has('Node')
    ? [{ partition: DEFAULT_PARTITION, nodes: [] }]
    : [...rows.values()];
}

export async function sinfo(words: string[]): Promise<undefined> {
  const { given, rest } = SYNTAX.read(words);
  const options = new Options(given);
  if (rest.length > 0) refuse(`${JSON.stringify(rest[0])} is not an option`);
  checkClusters(options);
  const columns =
    options.read('format', (format) => letterColumns(FIELDS, format)) ??
    options.read('Format', (format) => namedColumns(FIELDS, format)) ??
    letterColumns(FIELDS, defaultFormatOf(options));
  await printLines(formatColumns(columns, rowsOf(await listNodes(clientFor()), columns, options), options));
}
