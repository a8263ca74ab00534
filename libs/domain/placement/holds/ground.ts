import type { DeviceGrant, Resources } from '#contracts';
import {
  addTo,
  type Bundle,
  type Cluster,
  type Group,
  type Job,
  type Node,
  nothingUsed,
} from '../../cluster/index.js';
import { DeviceBooks, type DeviceSource } from '../../devices/index.js';
import { gpusOf } from '../fleet/vacancy-of.js';
import { ListedFloor } from '../nodes/floor.js';
import { FloorTrial } from '../nodes/floor-trial.js';
import { seatAll } from '../nodes/seat-all.js';
import { gpuMillisIn, remainder, type Vacancy } from '../nodes/vacancy.js';
import type { Chooser, DeviceDesk } from '../planner/device-desk.js';
import { type Ask, hasClaims } from '../queue/ask.js';
import { type Failure, undoAll } from '../solver/trial.js';

/** What is imagined to remain on the nodes. */
export interface Staying {
  bundle(bundle: Bundle): boolean;
  /** The attempts that were placed before this time. */
  readonly placedBeforeMs: number;
}

/** The present nodes as they would be once their work has ended. */
export class Ground {
  private readonly unusedBooks = new DeviceBooks();
  private readonly copied = new Map<string, DeviceSource>();

  constructor(
    private readonly cluster: Cluster,
    private readonly vacancies: ReadonlyMap<string, Vacancy>,
    private readonly desk: DeviceDesk,
  ) {}

  cleared(staying: Staying): Vacancy[] {
    this.copySlices();
    return [...this.vacancies.values()].flatMap((vacancy) => {
      const node = this.cluster.nodes.get(vacancy.node);
      return node ? this.clear(node, vacancy, staying) : [];
    });
  }

  /** The nodes with nothing on them but the group's own bundles, and no regard to what their workers report. */
  emptied(of: Job | Group): Vacancy[] {
    return this.cleared({ bundle: ({ group }) => group === of, placedBeforeMs: -Infinity }).map(
      (vacancy) => ({
        ...vacancy,
        withheldBytes: undefined,
        reportedBytes: undefined,
      }),
    );
  }

  /** GPUs are counted in the vacancies, so only claims need one. */
  chooser(ask: Ask): Chooser | undefined {
    return hasClaims(ask) ? this.desk.whatIf(this.unusedBooks) : undefined;
  }

  /** What would be left of the nodes that the ask takes, preferring them in the order given. */
  seat(ask: Ask, nodes: readonly Vacancy[]): Map<string, Vacancy> | Failure {
    const devices = this.chooser(ask);
    const trial = new FloorTrial(new ListedFloor(nodes), {
      purpose: ask.purpose,
      demands: ask.distinct,
      devices,
    });
    const spots = seatAll(trial, ask.strategy === 'SPREAD' ? { ...ask, strategy: 'PACK' } : ask);
    if (typeof spots === 'string') return devices?.unsure ? 'gave-up' : spots;
    const left = new Map(trial.changed);
    undoAll(trial, spots.length);
    return left;
  }

  private clear(node: Node, vacancy: Vacancy, staying: Staying): Vacancy {
    const used = nothingUsed();
    const grants: DeviceGrant[] = [];
    const keep = (resources: Resources, devices: DeviceGrant[] = []): void => {
      addTo(used, resources);
      grants.push(...devices);
    };
    for (const bundle of node.bundles) if (staying.bundle(bundle)) keep(bundle.demand, bundle.devices);
    let tasks = 0;
    for (const { bundle, placedAtMs, placed } of node.attempts) {
      if (placedAtMs >= staying.placedBeforeMs) continue;
      tasks++;
      if (!bundle) keep(placed.resources, placed.devices);
    }
    // A seat takes the first of equal GPUs, which should be one that is free already.
    const freeNow = (index: number): number =>
      vacancy.gpus.find((gpu) => gpu.index === index)?.freeMillis ?? 0;
    return {
      ...vacancy,
      free: remainder(node.offer.resources, used),
      freeTasks: node.offer.maxTasks - tasks,
      gpus: gpusOf(this.unusedBooks, node)
        .map((gpu) => ({ ...gpu, freeMillis: Math.max(0, gpu.freeMillis - gpuMillisIn(grants, gpu.index)) }))
        .sort((a, b) => freeNow(b.index) - freeNow(a.index)),
      paused: false,
      // On a busy worker nobody knows how much of the memory in use will come back.
      reportedBytes: node.attempts.size === 0 ? vacancy.reportedBytes : undefined,
    };
  }

  private copySlices(): void {
    for (const name of this.copied.keys()) {
      if (this.cluster.devices.source(name)) continue;
      this.unusedBooks.publish(name, [], 0);
      this.copied.delete(name);
    }
    for (const source of this.cluster.devices.sources()) {
      if (this.copied.get(source.source) === source) continue;
      this.unusedBooks.publish(source.source, source.slices, source.version);
      this.copied.set(source.source, source);
    }
  }
}
