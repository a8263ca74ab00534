import type { Demand, DeviceGrant, Resources } from '#contracts';
import { matchesSelector } from '../../cluster/index.js';
import type { Trial } from '../solver/trial.js';
import type { Cause } from './causes.js';
import { refusalOf } from './filters.js';
import type { Floor } from './floor.js';
import { pickGpus } from './gpus.js';
import { type Purpose, type Spot, type Vacancy, vacancyAfter } from './vacancy.js';

/** Names the devices behind a demand, and keeps count of those that a trial has taken. */
export interface DeviceChooser {
  /** `gpus` are the indexes that the placement score would like for `demand.gpu`. */
  choose(node: Vacancy, demand: Demand, gpus: readonly number[]): DeviceGrant[] | Cause;
  take(grants: readonly DeviceGrant[]): void;
  release(grants: readonly DeviceGrant[]): void;
}

export interface TrialRules {
  readonly purpose: Purpose;
  /** Everything that will be tried, so that `likeness` knows which differences matter. */
  readonly demands: readonly Demand[];
  /** Without one, GPUs are picked by index and claims fit wherever there is an inventory. */
  readonly devices?: DeviceChooser;
  /** The part of a node that no hold keeps from this work. */
  readonly unheld?: (vacancy: Vacancy) => Vacancy;
}

/** A trial of the filters on a floor, which it leaves as it is. */
export class FloorTrial implements Trial {
  /** What is left of the nodes that have seats taken. */
  readonly changed = new Map<string, Vacancy>();
  readonly spots: Spot[] = [];
  /** How many times a node was looked at. */
  steps = 0;
  private readonly earlier: (Vacancy | undefined)[] = [];
  private picky: Demand[] | undefined;

  constructor(
    private readonly floor: Floor,
    private readonly rules: TrialRules,
  ) {}

  *candidates(demand: Demand): Generator<string> {
    for (const { node } of this.floor.ranked(demand)) {
      this.steps++;
      yield node;
    }
  }

  /** Where on the node the demand would go, or why it cannot. */
  fit(vacancy: Vacancy, demand: Demand, preferredGpus?: readonly number[]): Spot | Cause {
    const { purpose, devices, unheld } = this.rules;
    const cause = refusalOf(vacancy, demand, purpose);
    if (cause) return cause;
    const usable = unheld?.(vacancy) ?? vacancy;
    if (usable !== vacancy && refusalOf(usable, demand, purpose)) return 'held';
    const gpus = demand.gpu ? pickGpus(usable.gpus, demand.gpu, preferredGpus) : [];
    if (!devices || !(demand.gpu || demand.claims)) return { node: vacancy.node, gpus };
    const grants = devices.choose(vacancy, demand, gpus);
    return typeof grants === 'string' ? grants : { node: vacancy.node, gpus, devices: grants };
  }

  take(node: string, demand: Demand, preferredGpus?: readonly number[]): boolean {
    this.steps++;
    const vacancy = this.current(node);
    const spot = vacancy && this.fit(vacancy, demand, preferredGpus);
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
