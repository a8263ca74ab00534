// What one asker is shown of the line and of the reservations. Work of other projects is counted, and not named.
import type { LineReport, LineRow, MaintenanceWindow, ReservationSummary } from '#contracts';
import { addAmounts, type Group, isJob, type Job, needOfPending, quotaOf } from '../../cluster/index.js';
import type { SchedulerState } from '../state.js';
import { Inquiry } from './inquiry.js';
import type { LineOrder } from './line-order.js';
import { ITEMS_AT_ONCE, type Sliced } from './slices.js';

const MAX_RESERVATIONS = 50;
const MAX_WINDOWS = 20;
const NAMED_NODES = 20;

export interface LineQuestion {
  /** Whose work may be named. Absent for one who sees every project. */
  readonly projects?: readonly string[] | undefined;
  /** How many jobs and groups to name. */
  readonly limit: number;
}

function rowOf(inquiry: Inquiry, work: Job | Group): LineRow | undefined {
  const entries = inquiry.state.queue.entriesOf(work);
  const preemptions = work.preemptions?.size ?? 0;
  if (entries.length + preemptions === 0) return undefined;
  const gangSize = isJob(work) && work.spec.gang ? work.spec.tasks : 1;
  const proposals = entries.reduce((sum, { pending }) => sum + pending.count, preemptions);
  const size = isJob(work)
    ? { jobs: 1, tasks: proposals * gangSize, groups: 0 }
    : { jobs: 0, tasks: 0, groups: 1 };
  if (!inquiry.sees(work.project)) return size;
  const waiting = new Map<string, number>();
  for (const { pending } of entries) addAmounts(waiting, needOfPending(pending), pending.count);
  return {
    ...size,
    ...inquiry.referenceTo(work),
    owner: work.owner,
    waiting: quotaOf(waiting),
    sinceMs: isJob(work) ? work.submittedAtMs : work.createdAtMs,
  };
}

function* headOf(
  inquiry: Inquiry,
  { head, behind }: LineOrder,
  limit: number,
): Sliced<Pick<LineReport, 'rows' | 'behind'>> {
  const rows: LineRow[] = [];
  let [named, at] = [0, 0];
  for (const work of head) {
    if (named === limit) break;
    if (++at % ITEMS_AT_ONCE === 0) yield;
    const [row, last] = [rowOf(inquiry, work), rows.at(-1)];
    if (!row) continue;
    if (row.project !== undefined) named++;
    if (row.project !== undefined || !last || last.project !== undefined) rows.push(row);
    else for (const field of ['jobs', 'tasks', 'groups'] as const) last[field] += row[field];
  }
  return { rows, behind: behind + head.length - at };
}

function nodesOf(names: string[]): Pick<ReservationSummary, 'nodes' | 'nodeCount'> {
  return { nodes: names.sort().slice(0, NAMED_NODES), nodeCount: names.length };
}

/** Those on nodes are few, and come first if not all can be told. */
function reservationsOf(inquiry: Inquiry): ReservationSummary[] {
  const live = inquiry.state.reservations.all().filter(({ entry }) => !entry.gone);
  const told = live.toSorted((a, b) => Number(b.nodes.size > 0) - Number(a.nodes.size > 0));
  return told.slice(0, MAX_RESERVATIONS).flatMap(({ entry, nodes, bundles, atMs, isGuess }) => {
    const { owner, runMs } = entry.pending;
    const on = nodes.size > 0 ? 'nodes' : bundles.size > 0 ? 'bundles' : 'limit';
    // It keeps nothing but a part of that project's limit.
    if (on === 'limit' && !inquiry.sees(owner.project)) return [];
    const names = new Set([...nodes.keys(), ...[...bundles].flatMap(({ node }) => node?.name ?? [])]);
    const fromMs = Math.ceil(Math.max(atMs, inquiry.nowMs));
    return {
      ...inquiry.referenceTo(owner),
      on,
      ...nodesOf([...names]),
      fromMs: fromMs < Infinity ? fromMs : undefined,
      untilMs: fromMs + runMs < Infinity ? fromMs + runMs : undefined,
      firm: !isGuess,
    };
  });
}

function maintenanceOf({ cluster }: SchedulerState): MaintenanceWindow[] {
  const byTime = new Map<number, string[]>();
  for (const { name, life, maintenance } of cluster.nodes.values()) {
    if (!maintenance || life !== 'alive') continue;
    const names = byTime.get(maintenance.atMs) ?? [];
    byTime.set(maintenance.atMs, names);
    names.push(name);
  }
  const soonest = [...byTime].sort(([a], [b]) => a - b).slice(0, MAX_WINDOWS);
  return soonest.map(([fromMs, names]) => ({ fromMs, ...nodesOf(names) }));
}

/** The rows lack what `why` adds. The order may be older than the state: work that no longer waits is left out. */
export function* viewLine(
  state: SchedulerState,
  order: LineOrder,
  { projects, limit }: LineQuestion,
  nowMs: number,
): Sliced<LineReport> {
  const inquiry = new Inquiry(state, nowMs, projects);
  const head = yield* inquiry.run(headOf(inquiry, order, limit));
  return { ...head, reservations: reservationsOf(inquiry), maintenance: maintenanceOf(state) };
}
