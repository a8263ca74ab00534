import type { Demand, Resources } from '#contracts';
import type { NodeSource, NodeInfo } from '../../fit/index.js';

/** Looks at a node that one plan may spend. The rest of the queue waits for a later plan. */
const MOST_LOOKS = 20_000_000;

/** A quick test that spares most nodes the filters. */
export function mayHold(free: Resources, { cpuMillis, memoryBytes }: Resources): boolean {
  return free.cpuMillis >= cpuMillis && free.memoryBytes >= memoryBytes;
}

/** The free room on present, booting and planned nodes, in that order. */
export class Room implements NodeSource {
  looks = 0;
  private readonly vacancies = new Map<string, NodeInfo>();

  /** A node that has less free than `least` is of no use, and is dropped. */
  constructor(private readonly least: Resources) {}

  get isEmpty(): boolean {
    return this.vacancies.size === 0;
  }

  get isExhausted(): boolean {
    return this.looks > MOST_LOOKS;
  }

  get(node: string): NodeInfo | undefined {
    return this.vacancies.get(node);
  }

  set(vacancy: NodeInfo): void {
    if (mayHold(vacancy.free, this.least)) this.vacancies.set(vacancy.name, vacancy);
    else this.vacancies.delete(vacancy.name);
  }

  *ranked(demand: Demand): Generator<{ node: string; gpus: number[] }> {
    for (const { name: node, free } of this.vacancies.values()) {
      this.looks++;
      if (!mayHold(free, demand)) continue;
      // The filters that come next cost about this many looks.
      this.looks += 10;
      yield { node, gpus: [] };
    }
  }
}
