// How the holdings that ended in a section are stored: each by itself in a few bytes, and summed into rollups.
//
// A rollup serves only a period that covers all of its holdings. One attempt that ran for a week would spoil the
// rollups of its section for every period that begins in that week, so long holdings are kept in a band of their own.
import { UsageSums, valueIn } from '#contracts';
import type { Holding, HoldingTerms, SummedRow, UsageKey, UsageQuery } from '#contracts';
import type { Pacer } from '../pacer.js';
import { chunksOf, eachRow, type BandHeader } from './parts.js';

const DAY_MS = 86_400_000;
const HOLDINGS_PER_CHUNK = 4096;
/** A rollup with more rows than this share of the holdings saves too little for the room that it takes. */
const ROLLUP_SHARE = 1 / 3;
/** All of a band's rollups together. */
const ROLLUPS_SHARE = 1 / 2;
/** A clock that leaps by years gives each holding thousands of days. */
const MOST_HOLDING_DAYS = 500_000;

/** The keys of each rollup, the most useful first. */
const ROLLUPS: Record<string, UsageKey[]> = {
  owners: ['project', 'owner', 'gpu', 'day'],
  names: ['project', 'owner', 'name', 'gpu', 'day'],
  nodes: ['node', 'gpu', 'day'],
  jobs: ['project', 'owner', 'job', 'name', 'group', 'gpu', 'day'],
  placements: ['project', 'node', 'gpu', 'day'],
};

/** Like values stand together, where they compress best. `terms` and `nodes` are listed once, and named by index. */
interface Columns {
  terms: HoldingTerms[];
  nodes: string[];
  termsOf: number[];
  nodeOf: number[];
  /** From the end of the holding before. */
  endGapMs: number[];
  spanMs: number[];
  cpuMs: (number | null)[];
}

/** A query, and the projects that its caller sees if those are not all. */
export interface Scope {
  query: UsageQuery;
  projects?: string[];
}

export const keyOfBand = (band: string, rollup = 'holdings'): string => `${band} ${rollup}`;

function covers(keys: readonly UsageKey[], wanted: readonly UsageKey[]): boolean {
  return wanted.every((key) => keys.includes(key === 'month' ? 'day' : key));
}

/** The rollup that answers for the band, if one does. */
export function rollupFor(
  { firstMs, lastMs, rollups }: BandHeader,
  { query, projects }: Scope,
): string | undefined {
  const { fromMs = 0, toMs = Infinity } = query;
  if (firstMs < fromMs || lastMs >= toMs) return undefined;
  const wanted = [...query.by];
  if (projects || query.project !== undefined) wanted.push('project');
  if (query.owner !== undefined) wanted.push('owner');
  return rollups.find((name) => covers(ROLLUPS[name] ?? [], wanted));
}

export function overlaps(
  { firstMs, lastMs }: BandHeader,
  { fromMs = 0, toMs = Infinity }: UsageQuery,
): boolean {
  return firstMs < toMs && lastMs >= fromMs;
}

export function addHoldings(
  sums: UsageSums,
  holdings: Iterable<Holding>,
  scope: Scope,
  pacer: Pacer,
): Promise<void> {
  return pacer.each(holdings, (holding) => {
    if (scope.projects?.includes(holding.terms.project) ?? true) sums.add(holding);
  });
}

/** Adds a stored part of a band: that rollup, or else its holdings. */
export async function addStored(
  sums: UsageSums,
  { rollup, chunks }: { rollup: string | undefined; chunks: string[] },
  scope: Scope,
  pacer: Pacer,
): Promise<void> {
  const keys = rollup === undefined ? undefined : ROLLUPS[rollup];
  if (!keys) {
    for (const chunk of chunks)
      await addHoldings(sums, holdingsIn(JSON.parse(chunk) as Columns), scope, pacer);
    return;
  }
  const { query, projects } = scope;
  await eachRow<SummedRow>(chunks, pacer, (row) => {
    const [project, owner] = [valueIn(keys, row[0], 'project'), valueIn(keys, row[0], 'owner')];
    const isAsked = project === (query.project ?? project) && owner === (query.owner ?? owner);
    if (isAsked && (projects?.includes(project ?? '') ?? true)) sums.merge(keys, row);
  });
}

function* holdingsIn(columns: Columns): Generator<Holding> {
  let endMs = 0;
  for (let at = 0; at < columns.spanMs.length; at++) {
    endMs += columns.endGapMs[at] ?? 0;
    yield {
      terms: columns.terms[columns.termsOf[at] ?? 0] as HoldingTerms,
      node: columns.nodes[columns.nodeOf[at] ?? 0] as string,
      startMs: endMs - (columns.spanMs[at] ?? 0),
      endMs,
      cpuMs: columns.cpuMs[at] ?? null,
    };
  }
}

function indexIn<Value>(indexes: Map<Value, number>, value: Value): number {
  if (!indexes.has(value)) indexes.set(value, indexes.size);
  return indexes.get(value) ?? 0;
}

async function columnsOf(holdings: Holding[], pacer: Pacer): Promise<Columns> {
  const [terms, nodes] = [new Map<HoldingTerms, number>(), new Map<string, number>()];
  const columns: Omit<Columns, 'terms' | 'nodes'> = {
    termsOf: [],
    nodeOf: [],
    endGapMs: [],
    spanMs: [],
    cpuMs: [],
  };
  let previousEndMs = 0;
  await pacer.each(holdings, (holding) => {
    columns.termsOf.push(indexIn(terms, holding.terms));
    columns.nodeOf.push(indexIn(nodes, holding.node));
    columns.endGapMs.push(holding.endMs - previousEndMs);
    columns.spanMs.push(holding.endMs - holding.startMs);
    columns.cpuMs.push(holding.cpuMs);
    previousEndMs = holding.endMs;
  });
  return { terms: [...terms.keys()], nodes: [...nodes.keys()], ...columns };
}

/** Those that are worth their room. Each is summed from a finer one if there is one, which costs less. */
async function rollupsOf(holdings: Holding[], pacer: Pacer): Promise<[string, UsageSums][]> {
  const made: [string, UsageSums][] = [];
  for (const [name, by] of Object.entries(ROLLUPS).reverse()) {
    const sums = new UsageSums({ by });
    const [, finer] = made.find(([, { query }]) => covers(query.by, by)) ?? [];
    if (finer) await pacer.each(finer.summed(), (row) => sums.merge(finer.query.by, row));
    else await pacer.each(holdings, (holding) => sums.add(holding));
    made.unshift([name, sums]);
  }
  let rowsLeft = holdings.length * ROLLUPS_SHARE;
  return made.filter(([, { size }]) => {
    const isKept = size <= Math.min(rowsLeft, holdings.length * ROLLUP_SHARE);
    if (isKept) rowsLeft -= size;
    return isKept;
  });
}

async function encodeBand(
  name: string,
  holdings: Holding[],
  parts: Map<string, string[]>,
  pacer: Pacer,
): Promise<BandHeader> {
  let [firstMs, lastMs, days] = [Infinity, -Infinity, 0];
  await pacer.each(holdings, ({ startMs, endMs }) => {
    firstMs = Math.min(firstMs, startMs);
    lastMs = Math.max(lastMs, startMs, endMs);
    days += Math.max(0, endMs - startMs) / DAY_MS;
  });
  const chunks: string[] = [];
  for (let from = 0; from < holdings.length; from += HOLDINGS_PER_CHUNK)
    chunks.push(JSON.stringify(await columnsOf(holdings.slice(from, from + HOLDINGS_PER_CHUNK), pacer)));
  parts.set(keyOfBand(name), chunks);
  const rollups = days > MOST_HOLDING_DAYS ? [] : await rollupsOf(holdings, pacer);
  for (const [rollup, sums] of rollups)
    parts.set(keyOfBand(name, rollup), await chunksOf(sums.summed(), pacer));
  return { name, firstMs, lastMs, rollups: rollups.map(([rollup]) => rollup) };
}

/** A holding is long if it lasted for more than `longMs`. Holdings with equal terms should share one object. */
export async function encodeBands(
  holdings: Holding[],
  longMs: number,
  pacer: Pacer,
): Promise<{ bands: BandHeader[]; parts: Map<string, string[]> }> {
  const banded: Record<'short' | 'long', Holding[]> = { short: [], long: [] };
  await pacer.each(holdings, (it) => banded[it.endMs - it.startMs > longMs ? 'long' : 'short'].push(it));
  const bands: BandHeader[] = [];
  const parts = new Map<string, string[]>();
  for (const [name, members] of Object.entries(banded))
    if (members.length > 0) bands.push(await encodeBand(name, members, parts, pacer));
  return { bands, parts };
}
