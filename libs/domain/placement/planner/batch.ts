import { type DeviceGrant, LIMITS, type Proposal, type Seat } from '#contracts';
import type { Spot, Vacancy } from '../nodes/vacancy.js';
import { freshTasks } from '../queue/waiting.js';
import { isJob, type Lane, type Work } from '../queue/work.js';
import type { BundleOverlay, GroupTrial } from './group-trial.js';

/** gcs decides a batch in one go, and worker reports wait meanwhile. */
const MAX_SEATS = 1000;
/** Leaves room for the request's envelope. */
const MAX_BYTES = LIMITS.requestBytes - 4096;
/** A proposal that is larger than a batch goes alone. The bus compresses it, some twentyfold. */
const MAX_LONE_BYTES = 12 * 2 ** 20;
/** How many nodes one plan looks at before it lets events in. */
const MAX_STEPS = 100_000;

interface Progress {
  readonly requeued: Iterator<number, undefined> | undefined;
  offered: number;
}

/** The proposals of one plan, and what they have taken. */
export class Batch {
  readonly proposals: Proposal[] = [];
  /** The work behind each proposal. */
  readonly works: Work[] = [];
  readonly nodes = new Set<string>();
  /** Taken in the device books, until the plan is made. */
  readonly grants: DeviceGrant[] = [];
  readonly bundles: BundleOverlay = new Map();
  readonly groupTrials = new Map<Lane, GroupTrial>();
  steps = 0;
  private readonly progress = new Map<Work, Progress>();
  private bytes = 0;
  private seats = 0;
  private overflowed = false;

  constructor(private readonly vacancies: ReadonlyMap<string, Vacancy>) {}

  get isFull(): boolean {
    return this.overflowed || this.seats >= MAX_SEATS || this.steps >= MAX_STEPS;
  }

  /** `later`: it goes in another batch. `too-large`: it would fit in none. */
  offer(work: Work, spots: readonly Spot[]): 'added' | 'later' | 'too-large' {
    const progress = this.progress.get(work) ?? { requeued: work.requeued?.values(), offered: 0 };
    this.progress.set(work, progress);
    const outcome = this.add(
      work,
      this.proposalOf(
        work,
        spots.map((spot) => this.seatOf(spot)),
        progress,
      ),
    );
    if (outcome === 'added') {
      progress.offered++;
      this.seats += spots.length;
      for (const { node } of spots) this.nodes.add(node);
    }
    return outcome;
  }

  add(work: Work, proposal: Proposal): 'added' | 'later' | 'too-large' {
    const text = JSON.stringify(proposal);
    // Only the names of devices and their models can be other than ASCII.
    const bytes = 1 + (/[^ -~]/.test(text) ? new TextEncoder().encode(text).length : text.length);
    if (bytes > MAX_LONE_BYTES) return 'too-large';
    this.overflowed ||= this.bytes + bytes > MAX_BYTES;
    if (this.overflowed && this.proposals.length > 0) return 'later';
    this.bytes += bytes;
    this.proposals.push(proposal);
    this.works.push(work);
    return 'added';
  }

  /** Whether everything of this work that waits is now proposed. */
  covers(work: Work): boolean {
    const { of, requeued } = work;
    const waiting = isJob(of) && !of.spec.gang ? (requeued?.size ?? 0) + freshTasks(of, work) : 1;
    return (this.progress.get(work)?.offered ?? 0) >= waiting;
  }

  private seatOf({ node, bundle, devices }: Spot): Seat {
    if (!devices?.length) return { node, bundle };
    return { node, bundle, devices, inventory: this.vacancies.get(node)?.inventory };
  }

  private proposalOf({ of }: Work, seats: Seat[], { requeued }: Progress): Proposal {
    if (!isJob(of)) {
      const missing = of.bundles.filter(({ node }) => !node);
      const numbered = seats.map((seat, at) => ({
        node: seat.node,
        devices: seat.devices,
        inventory: seat.inventory,
        bundle: missing[at]?.index,
      }));
      return { kind: 'group', group: of.name, id: of.id, seats: numbered };
    }
    const [seat] = seats;
    if (of.spec.gang || !seat) return { kind: 'gang', job: of.id, seats };
    return { kind: 'task', job: of.id, task: requeued?.next().value, seat };
  }
}
