import { refusalOf } from '../nodes/filters.js';
import type { Vacancy } from '../nodes/vacancy.js';
import type { Least } from '../queue/shelves.js';

/** Some nodes on which room was freed. An ask that fitted nowhere before can fit only if it suits one of them. */
export class FreedNodes {
  private readonly nodes = new Set<string>();
  private mostCpuMillis = -1;
  private mostMemoryBytes = -1;

  constructor(private readonly vacancies: ReadonlyMap<string, Vacancy>) {}

  add(nodes: Iterable<string>): this {
    for (const node of nodes) {
      const vacancy = this.vacancies.get(node);
      if (!vacancy) continue;
      this.nodes.add(node);
      this.mostCpuMillis = Math.max(this.mostCpuMillis, vacancy.free.cpuMillis);
      this.mostMemoryBytes = Math.max(this.mostMemoryBytes, vacancy.free.memoryBytes);
    }
    return this;
  }

  readonly suit = ({ distinct, purpose }: Least): boolean => {
    for (const demand of distinct) {
      if (demand.cpuMillis > this.mostCpuMillis || demand.memoryBytes > this.mostMemoryBytes) continue;
      for (const node of this.nodes) {
        const vacancy = this.vacancies.get(node);
        if (!vacancy || demand.cpuMillis > vacancy.free.cpuMillis) continue;
        if (demand.memoryBytes <= vacancy.free.memoryBytes && !refusalOf(vacancy, demand, purpose))
          return true;
      }
    }
    return false;
  };
}
