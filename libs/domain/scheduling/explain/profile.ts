import type { Demand } from '#contracts';
import type { Pending } from '../../cluster/index.js';
import { copyOf, nodeAfter, type NodeInfo, type Placement, remainder, withTenants } from '../../fit/index.js';
import type { Departures } from '../reservations/departures.js';
import { type Occupant, occupantOf, type Site } from './sites.js';

interface Step {
  readonly atMs: number;
  room: NodeInfo;
}

/** What an estimate has cost so far, in steps of a profile. */
export interface Effort {
  steps: number;
}

function lesser(a: NodeInfo, b: NodeInfo): NodeInfo {
  return Object.assign(copyOf(a), {
    free: remainder(a.free, remainder(a.free, b.free)),
    freeTasks: Math.min(a.freeTasks, b.freeTasks),
    tenants: withTenants(a.tenants, b.tenants),
    gpus: a.gpus.map((gpu, at) => ({
      ...gpu,
      freeMillis: Math.min(gpu.freeMillis, b.gpus[at]?.freeMillis ?? 0),
    })),
  });
}

/** The room of one site over time, if every task runs until its timeout. Most are never asked about more than the present. */
export class Profile {
  /** Something there has no known end. */
  hasLasting = false;
  private firstChangeMs = Infinity;
  /** From then on, the room only grows. */
  private lastBookingMs = -Infinity;
  private built: Step[] | undefined;

  constructor(
    readonly site: Site,
    private readonly departures: Departures,
    private readonly effort: Effort,
  ) {
    for (const attempt of site.attempts) this.note(departures.knownOf(attempt));
    for (const { untilMs } of site.others) this.note(untilMs);
  }

  /** What is free for the whole of this span. */
  roomBetween(fromMs: number, untilMs: number): NodeInfo {
    if (!this.built && fromMs < this.firstChangeMs) return this.site.now;
    const { steps } = this;
    let at = this.indexAt(fromMs);
    let room = steps[at]?.room ?? this.site.now;
    for (
      let step = steps[++at];
      step && step.atMs < untilMs && step.atMs <= this.lastBookingMs;
      step = steps[++at]
    ) {
      room = lesser(room, step.room);
      this.effort.steps++;
    }
    return room;
  }

  changeAfter(atMs: number): number {
    if (!this.built && atMs < this.firstChangeMs) return this.firstChangeMs;
    return this.steps[this.indexAt(atMs) + 1]?.atMs ?? Infinity;
  }

  book(
    fromMs: number,
    untilMs: number,
    demand: Demand,
    placement: Placement,
    { request, owner }: Pending,
  ): void {
    const first = this.splitAt(fromMs);
    for (const step of this.steps.slice(first, untilMs < Infinity ? this.splitAt(untilMs) : undefined)) {
      step.room = nodeAfter(step.room, demand, placement, request.purpose, owner.project);
      this.effort.steps++;
    }
    this.lastBookingMs = Math.max(this.lastBookingMs, fromMs);
    this.hasLasting ||= untilMs === Infinity;
  }

  private note(untilMs: number): void {
    this.hasLasting ||= untilMs === Infinity;
    this.firstChangeMs = Math.min(this.firstChangeMs, this.afterNow(untilMs));
  }

  /** What is overdue still holds its room at present. */
  private afterNow(atMs: number): number {
    return Math.max(atMs, this.departures.nowMs + 1);
  }

  /** From the far future back, since room that is taken twice, by a victim and its successor, cannot be added up. */
  private get steps(): Step[] {
    if (this.built) return this.built;
    const { site, departures } = this;
    const occupants: Occupant[] = [...site.others];
    for (const attempt of site.attempts)
      occupants.push(occupantOf(attempt, site, departures.knownOf(attempt)));
    occupants.sort((a, b) => Number(a.untilMs < b.untilMs) - Number(a.untilMs > b.untilMs));
    const steps: Step[] = [];
    let room = site.empty();
    for (const { demand, devices, purpose, project, untilMs } of occupants) {
      const atMs = this.afterNow(untilMs);
      if (atMs < (steps.at(-1)?.atMs ?? Infinity)) steps.push({ atMs, room });
      room = nodeAfter(room, demand, { node: room.name, gpus: [], devices }, purpose, project);
    }
    this.effort.steps += occupants.length;
    return (this.built = [{ atMs: departures.nowMs, room: site.now }, ...steps.reverse()]);
  }

  private indexAt(atMs: number): number {
    const { steps } = this;
    let [low, high] = [0, steps.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if ((steps[middle]?.atMs ?? Infinity) <= atMs) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Gives the index of the step that begins then. */
  private splitAt(atMs: number): number {
    const at = this.indexAt(atMs);
    const step = this.steps[at];
    if (!step || step.atMs === atMs) return at;
    this.steps.splice(at + 1, 0, { atMs, room: step.room });
    return at + 1;
  }
}
