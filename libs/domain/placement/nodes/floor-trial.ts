import type { Demand, Resources } from '#contracts';
import { matchesSelector } from '../../cluster/index.js';
import type { Candidate } from '../../packing/index.js';
import type { Trial } from '../solver/trial.js';
import { type FitRules, fitOn } from './fit.js';
import type { Floor } from './floor.js';
import { type Spot, type Vacancy, vacancyAfter } from './vacancy.js';

export interface TrialRules extends FitRules {
  /** Everything that will be tried, so that `likeness` knows which differences matter. */
  readonly demands: readonly Demand[];
}

/** A trial of the filters on a floor, which it leaves as it is. */
export class FloorTrial implements Trial {
  /** What is left of the nodes that have seats taken. */
  readonly changed = new Map<string, Vacancy>();
  readonly spots: Spot[] = [];
  /** How many times a node was looked at. */
  steps = 0;
  private readonly earlier: (Vacancy | undefined)[] = [];
  private latest: Candidate | undefined;
  private picky: Demand[] | undefined;

  constructor(
    private readonly floor: Floor,
    private readonly rules: TrialRules,
  ) {}

  *candidates(demand: Demand): Generator<string> {
    for (const candidate of this.floor.ranked(demand)) {
      this.steps++;
      this.latest = candidate;
      yield candidate.node;
    }
  }

  take(node: string, demand: Demand): boolean {
    this.steps++;
    const vacancy = this.current(node);
    const preferredGpus = this.latest?.node === node ? this.latest.gpus : [];
    const spot = vacancy && fitOn(vacancy, demand, this.rules, preferredGpus);
    if (!spot || typeof spot === 'string') return false;
    this.spots.push(spot);
    this.earlier.push(this.changed.get(node));
    this.changed.set(node, vacancyAfter(vacancy, demand, spot, this.rules.purpose));
    if (spot.devices) this.rules.devices?.take(spot.devices);
    return true;
  }

  undo(): void {
    const spot = this.spots.pop();
    const before = this.earlier.pop();
    if (!spot) return;
    if (before) this.changed.set(spot.node, before);
    else this.changed.delete(spot.node);
    if (spot.devices) this.rules.devices?.release(spot.devices);
  }

  free(node: string): Resources {
    return this.usable(node)?.free ?? { cpuMillis: 0, memoryBytes: 0 };
  }

  likeness(node: string): string {
    const vacancy = this.usable(node);
    const { purpose, demands } = this.rules;
    this.picky ??= [...new Set(demands)].filter(({ selector, claims, gpu }) => selector ?? claims ?? gpu);
    if (!vacancy || this.picky.some(({ claims }) => claims)) return node;
    const { free, freeTasks, paused, withheldBytes, reportedBytes, admitsAny } = vacancy;
    return JSON.stringify([
      free,
      vacancy.draining,
      paused,
      purpose === 'task' && [freeTasks, withheldBytes, reportedBytes, admitsAny],
      this.picky.map(({ selector }) => matchesSelector(vacancy.labels, selector)),
      this.picky.some(({ gpu }) => gpu) &&
        vacancy.gpus
          .map(({ model, memoryBytes, freeMillis }) => `${model} ${memoryBytes} ${freeMillis}`)
          .sort(),
    ]);
  }

  private current(node: string): Vacancy | undefined {
    return this.changed.get(node) ?? this.floor.get(node);
  }

  private usable(node: string): Vacancy | undefined {
    const vacancy = this.current(node);
    return vacancy && (this.rules.unheld?.(vacancy) ?? vacancy);
  }
}
