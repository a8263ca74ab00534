import type { Proposal } from '#contracts';
import { addTo, type Group } from '../../cluster/index.js';
import { gpusOf } from '../fleet/vacancy-of.js';
import type { Floor } from '../nodes/floor.js';
import { FloorTrial } from '../nodes/floor-trial.js';
import { seatAll } from '../nodes/seat-all.js';
import type { Vacancy } from '../nodes/vacancy.js';
import type { Ask } from '../queue/ask.js';
import { undoAll } from '../solver/trial.js';
import type { Batch } from './batch.js';
import type { Scene } from './scene.js';

const REVIEW_PAUSE_MS = 250;
const REVIEW_STEPS = 20_000;
/** The tasks of a group that yielded need time to stop, and until then nobody else is asked to yield. */
const PATIENCE_MS = 60_000;

/** Ends deadlocks between partly lost groups: younger ones give up their bundles if that repairs an older one. */
export class Yields {
  reviewAtMs = Infinity;
  private pausedUntilMs = 0;
  /** Where a review that ran out of steps goes on. */
  private fromPosition = 0;
  private steps = 0;
  private readonly servedUntilMs = new WeakMap<Group, number>();

  constructor(private readonly scene: Scene) {}

  reconsider(): void {
    if (this.scene.waiting.rescheduling.size > 1)
      this.reviewAtMs = Math.min(this.reviewAtMs, this.pausedUntilMs);
  }

  refused(proposals: readonly Proposal[]): void {
    for (const proposal of proposals) {
      const older = proposal.kind === 'yield' && this.scene.cluster.groups.get(proposal.to);
      if (older) this.servedUntilMs.delete(older);
    }
    this.reconsider();
  }

  propose(batch: Batch, nowMs: number): void {
    if (nowMs < this.reviewAtMs || batch.isFull) return;
    const { waiting, queue } = this.scene;
    const stuck = [...waiting.rescheduling]
      .filter((group) => waiting.of(group).some(({ lane }) => queue.blocked.has(lane)))
      .sort((a, b) => a.position - b.position);
    const deadlines = stuck.flatMap((group) => [group.yieldAtMs ?? 0, this.servedUntilMs.get(group) ?? 0]);
    this.reviewAtMs = deadlines.reduce(
      (soonest, atMs) => (atMs > nowMs ? Math.min(soonest, atMs) : soonest),
      Infinity,
    );
    const due = stuck.filter(({ yieldAtMs = Infinity }) => yieldAtMs <= nowMs);
    if (due.length === 0) return;
    this.pausedUntilMs = nowMs + REVIEW_PAUSE_MS;
    this.steps = 0;
    for (const older of stuck.filter(({ position }) => position >= this.fromPosition)) {
      this.fromPosition = older.position;
      if (this.steps > REVIEW_STEPS) return this.reconsider();
      const [work] = waiting.of(older);
      if (!work || (this.servedUntilMs.get(older) ?? 0) > nowMs) continue;
      const yielders = this.fewest(
        work.lane.ask,
        due.filter(({ position }) => position > older.position),
      );
      for (const group of yielders) {
        const [own = work] = waiting.of(group);
        batch.add(own, { kind: 'yield', group: group.name, id: group.id, to: older.name });
      }
      if (yielders.length === 0) continue;
      this.servedUntilMs.set(older, nowMs + PATIENCE_MS);
      this.reconsider();
      break;
    }
    this.fromPosition = 0;
  }

  /** Those of the groups that must yield for the ask to fit, sparing the oldest; none if it would not help. */
  private fewest(ask: Ask, groups: Group[]): Group[] {
    const nodes = groups.length > 0 && this.nodesWithout(ask, groups);
    if (!nodes) return [];
    const inTheWay = groups.filter(({ bundles }) => bundles.some(({ node }) => node && nodes.has(node.name)));
    let needed = this.nodesWithout(ask, inTheWay) ? inTheWay : groups;
    for (const spared of [...needed]) {
      const others = needed.filter((group) => group !== spared);
      if (this.nodesWithout(ask, others)) needed = others;
    }
    return needed;
  }

  /** The nodes that the ask would take if these groups held nothing. */
  private nodesWithout(ask: Ask, groups: readonly Group[]): Set<string> | undefined {
    const { cluster, fleet, desk } = this.scene;
    // The nodes of the youngest are offered first.
    const bundles = groups.toReversed().flatMap((group) => group.bundles);
    const grants = bundles.flatMap(({ devices }) => devices ?? []);
    cluster.devices.release(grants);
    const released = new Map<string, Vacancy>();
    for (const { node, demand } of bundles) {
      const vacancy = node && (released.get(node.name) ?? fleet.vacancies.get(node.name));
      if (!node || !vacancy) continue;
      const free = { ...vacancy.free };
      addTo(free, demand);
      released.set(node.name, { ...vacancy, free, gpus: gpusOf(cluster.devices, node) });
    }
    const rest = fleet.floor({ purpose: 'bundle' });
    const floor: Floor = {
      get: (node) => released.get(node) ?? rest.get(node),
      *ranked(demand) {
        for (const candidate of rest.ranked(demand)) if (!released.has(candidate.node)) yield candidate;
        for (const node of released.keys()) yield { node, gpus: [] };
      },
    };
    const trial = new FloorTrial(floor, {
      purpose: 'bundle',
      demands: ask.distinct,
      devices: desk.whatIf(cluster.devices),
    });
    const spots = seatAll(trial, ask);
    undoAll(trial, trial.spots.length);
    cluster.devices.take(grants);
    this.steps += trial.steps + bundles.length;
    return typeof spots === 'string' ? undefined : new Set(spots.map(({ node }) => node));
  }
}
