import type { Demand, DeviceGrant } from '#contracts';
import type { Cluster } from '../../cluster/index.js';
import { deviceProblem, type ProblemOptions } from '../../devices/allocator/index.js';
import type { DeviceBooks } from '../../devices/index.js';
import type { Cause } from '../nodes/causes.js';
import type { DeviceChooser } from '../nodes/fit.js';
import type { Vacancy } from '../nodes/vacancy.js';
import type { Lane } from '../queue/work.js';
import {
  type DeviceAnswer,
  type DeviceQuestion,
  type DeviceRefusal,
  type DeviceSolver,
  quickAnswer,
} from './device-solver.js';

const MAX_REASONS = 3;
/** Searches that a what-if may leave unfinished before it stops asking. */
const MAX_UNFINISHED = 4;

type Refusals = WeakMap<Demand, WeakMap<Vacancy, DeviceRefusal>>;

interface Source {
  readonly books: DeviceBooks;
  readonly classes: Cluster['deviceClasses'];
  readonly refusals?: Refusals | undefined;
  answer(question: Omit<DeviceQuestion, 'lane' | 'peek'>): DeviceAnswer;
}

/** Chooses devices for one try. What it takes, it takes in the books, so the caller must release it all. */
export class Chooser implements DeviceChooser {
  /** How many times a node could not be ruled in or out. */
  unsettled = 0;
  timedOut = false;
  readonly reasons = new Set<string>();

  constructor(private readonly source: Source) {}

  choose(
    vacancy: Vacancy,
    demand: Demand,
    preferGpus: readonly number[],
    within?: ProblemOptions['within'],
  ): DeviceGrant[] | Cause {
    const { books, classes, refusals } = this.source;
    const { node, labels, inventory = 0 } = vacancy;
    const known = refusals?.get(demand)?.get(vacancy);
    const answer =
      known ??
      this.source.answer({
        node,
        inventory,
        problem: deviceProblem(books, classes, { name: node, labels }, demand, { preferGpus, within }),
      });
    if (Array.isArray(answer)) return answer;
    if (answer.reason === undefined) this.unsettled++;
    else if (!known) refusals?.set(demand, (refusals.get(demand) ?? new WeakMap()).set(vacancy, answer));
    if (answer.reason && this.reasons.size < MAX_REASONS) this.reasons.add(answer.reason);
    this.timedOut ||= answer.cause === 'timed-out';
    return answer.cause;
  }

  get unsure(): boolean {
    return this.unsettled > 0;
  }

  take(grants: readonly DeviceGrant[]): void {
    this.source.books.take(grants);
  }

  release(grants: readonly DeviceGrant[]): void {
    this.source.books.release(grants);
  }
}

/** Hands out choosers, and remembers which vacancies had no devices for which demands. */
export class DeviceDesk {
  private refusals: Refusals = new WeakMap();
  private shared: boolean | undefined;

  constructor(
    private readonly cluster: Cluster,
    readonly solver: DeviceSolver,
  ) {}

  /** Whether some device is not bound to one node, so that work on one node can free it for another. */
  get hasShared(): boolean {
    return (this.shared ??= [...this.cluster.devices.sources()].some(({ slices }) =>
      slices.some(({ spec }) => spec.nodeName === undefined),
    ));
  }

  catalogChanged(): void {
    this.shared = undefined;
    this.refusals = new WeakMap();
  }

  chooser(lane: Lane, peek = false): Chooser {
    if (peek) this.solver.begin(lane.ask.key);
    return new Chooser({
      books: this.cluster.devices,
      classes: this.cluster.deviceClasses,
      refusals: this.hasShared ? undefined : this.refusals,
      answer: (question) => this.solver.answer({ lane: lane.ask.key, peek, ...question }),
    });
  }

  /** For a state of the cluster that is only imagined, which deserves no long search. */
  whatIf(books: DeviceBooks): Chooser {
    let unfinished = 0;
    return new Chooser({
      books,
      classes: this.cluster.deviceClasses,
      answer({ problem }) {
        if (unfinished >= MAX_UNFINISHED) return { cause: 'searching' };
        const answer = quickAnswer(problem);
        if (!Array.isArray(answer) && answer.cause === 'searching') unfinished++;
        return answer;
      },
    });
  }
}
