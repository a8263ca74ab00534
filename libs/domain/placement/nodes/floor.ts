import type { Demand } from '#contracts';
import type { Candidate } from '../../packing/index.js';
import { refusalOf } from './filters.js';
import type { Vacancy } from './vacancy.js';

/** The nodes that work may be seated on. */
export interface Floor {
  get(node: string): Vacancy | undefined;
  /** Every node where the demand fits, best first. Others may be among them. */
  ranked(demand: Demand): Iterable<Candidate>;
}

/** A floor that prefers nodes in the order given. It scans, so it suits few nodes or few questions. */
export class ListedFloor implements Floor {
  private readonly vacancies = new Map<string, Vacancy>();

  constructor(vacancies: Iterable<Vacancy> = []) {
    for (const vacancy of vacancies) this.set(vacancy);
  }

  get(node: string): Vacancy | undefined {
    return this.vacancies.get(node);
  }

  set(vacancy: Vacancy): void {
    this.vacancies.set(vacancy.node, vacancy);
  }

  *ranked(demand: Demand): Generator<Candidate> {
    for (const vacancy of this.vacancies.values()) {
      if (!refusalOf(vacancy, demand, 'bundle')) yield { node: vacancy.node, gpus: [] };
    }
  }
}
