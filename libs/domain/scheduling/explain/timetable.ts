/**
 * When work would start, if every task ran until its timeout.
 *
 * `earliestStart` knows what runs, but nothing of the line. Here each node, or each bundle of a group, has a profile of
 * its room over time, and work is booked in the order of the line, each at the first time that leaves earlier bookings
 * alone. So short work finds the gaps before wide work, as it would by backfill. All of it has one bound on effort.
 */
import { type Amounts, isJob, isLimited, modelOf, needOfPending } from '../../cluster/index.js';
import { failedFilter } from '../../fit/index.js';
import type { Entry, Subqueue } from '../queue/entry.js';
import { Departures } from '../reservations/departures.js';
import type { Inquiry } from './inquiry.js';
import { LimitBooks } from './limit-books.js';
import { forbiddenModelsOf } from './limits.js';
import { OpeningSearch } from './opening-search.js';
import { Profile } from './profile.js';
import { bundleSitesOf, nodeSitesOf, requestOnSites } from './sites.js';
import type { Sliced } from './slices.js';

/** For the bookings, and as much again for the entry itself. */
const MAX_STEPS = 25_000;
const SITES_AT_ONCE = 64;

export interface Opening {
  /** Infinity if there is none. */
  readonly atMs: number;
  /** The search stopped there, and it may be later. */
  readonly isCutShort: boolean;
}

export class Timetable {
  private readonly effort = { steps: 0 };
  private readonly profiles = new Map<string, Profile>();
  private readonly departures: Departures;
  private readonly limits: LimitBooks;
  private readonly searches = new Map<Subqueue | string, OpeningSearch>();
  /** If all GPUs are of one model, work that takes any GPU is known to take that. */
  readonly onlyModel: string | undefined;

  constructor(
    private readonly inquiry: Inquiry,
    private readonly entry: Entry,
  ) {
    const { cluster, options } = inquiry.state;
    this.departures = new Departures(cluster, entry, inquiry.nowMs, options.holdAfterMs);
    this.limits = new LimitBooks(this.departures, this.effort);
    const [model, other] = [...cluster.shares.capacity.keys()].filter(modelOf);
    this.onlyModel = other === undefined ? model : undefined;
  }

  get isSpent(): boolean {
    return this.effort.steps > MAX_STEPS;
  }

  /** Comes before all else. */
  *addSites(): Sliced {
    const { inquiry, entry, profiles, departures, effort } = this;
    const sites =
      entry.requestClass.group === undefined ? nodeSitesOf(inquiry) : bundleSitesOf(inquiry, entry, true);
    for (const site of sites) {
      profiles.set(site.now.name, new Profile(site, departures, effort));
      if (profiles.size % SITES_AT_ONCE === 0) yield;
    }
  }

  /** Whether work with no known end holds room, or a part of a limit, that the entry could use. */
  *isBehindLasting(): Sliced<boolean> {
    const { entry, inquiry } = this;
    const { distinct, request } = entry.requestClass;
    const endsAtMs = inquiry.nowMs + entry.pending.runMs;
    return (
      (yield* this.limits.allowedAtMs(entry.subqueue.account, this.needOf(entry))) === Infinity ||
      this.profilesFor(entry).some(
        ({ hasLasting, site }) =>
          hasLasting &&
          distinct.some((demand) => !failedFilter(site.empty(), demand, request.purpose, { endsAtMs })),
      )
    );
  }

  /** For the entry, after what is booked so far. */
  *opening(): Sliced<Opening> {
    const search = yield* this.searchFor(this.entry);
    const fromMs = yield* this.limits.allowedAtMs(this.entry.subqueue.account, this.needOf(this.entry));
    const isFound = !!(yield* search.next(fromMs, 2 * MAX_STEPS));
    return { atMs: search.atMs, isCutShort: !isFound && search.atMs < Infinity };
  }

  /** Books one proposal of other work. Gives whether it found a time. */
  *book(other: Entry): Sliced<boolean> {
    const { subqueue, pending } = other;
    const { demands } = pending.request;
    const need = this.needOf(other);
    const search = yield* this.searchFor(other);
    const placements = yield* search.next(yield* this.limits.allowedAtMs(subqueue.account, need), MAX_STEPS);
    const untilMs = search.atMs + pending.runMs;
    for (const [at, placement] of placements?.entries() ?? [])
      if (demands[at])
        this.profiles.get(placement.node)?.book(search.atMs, untilMs, demands[at], placement, pending);
    if (placements) yield* this.limits.book(subqueue.account, need, untilMs);
    return !!placements;
  }

  private needOf({ pending, requestClass }: Entry): Amounts {
    if (requestClass.group !== undefined) return new Map();
    const need = needOfPending(pending);
    const gpuMillis = need.get('gpu');
    if (!gpuMillis || this.onlyModel === undefined || [...need.keys()].some(modelOf)) return need;
    return new Map(need).set(this.onlyModel, gpuMillis);
  }

  private profilesFor({ pending: { owner } }: Entry): Profile[] {
    const bundle = isJob(owner) ? owner.spec.bundle : undefined;
    return [...this.profiles.values()].filter(({ site }) => bundle === undefined || site.bundle === bundle);
  }

  /** A search never goes back, so work that a limit may delay has one of its own. */
  private *searchFor(entry: Entry): Sliced<OpeningSearch> {
    const { subqueue, requestClass, pending } = entry;
    const {
      runMs,
      owner: { project },
    } = pending;
    const whose = this.inquiry.state.nodes.hasExclusive ? project : '';
    const key = isLimited(subqueue.account) ? subqueue : `${runMs} ${whose} ${requestClass.key}`;
    const known = this.searches.get(key);
    if (known) return known;
    const forbidden = requestClass.group === undefined ? forbiddenModelsOf(entry) : [];
    const sought = { request: requestOnSites(requestClass), runMs, project, forbidden };
    const search = new OpeningSearch(sought, this.inquiry.nowMs, this.effort);
    yield* search.watch(this.profilesFor(entry));
    this.searches.set(key, search);
    return search;
  }
}
