import type { Demand } from '#contracts';
import { claimsDevices, refusalOf } from '../nodes/filters.js';
import type { Purpose, Vacancy } from '../nodes/vacancy.js';
import { type Candidate, PackingIndex, type Shape } from '../../packing/index.js';

const MAX_RANKINGS = 32;
const REMEMBERED_SHAPES = 512;

/** Whose eyes the nodes are seen through. */
export interface Outlook {
  readonly purpose: Purpose;
  /** Present for work that every hold binds: what the holds leave of a node. */
  readonly unheld?: ((vacancy: Vacancy) => Vacancy) | undefined;
}

interface Ranking {
  readonly index: PackingIndex;
  readonly stale: Set<string>;
  readAt: number;
}

/**
 * The packing index knows only cores, memory and GPUs. With one index for all, work with a selector would
 * walk past every node with another label, for every task. So each set of other conditions gets its own
 * index, of the nodes that meet them, which catches up when it is read.
 */
export class Rankings {
  private readonly rankings = new Map<string, Ranking>();
  private readonly learned: [Shape, number][] = [];
  private reads = 0;

  constructor(private readonly vacancies: ReadonlyMap<string, Vacancy>) {}

  changed(node: string): void {
    for (const { stale } of this.rankings.values()) stale.add(node);
  }

  learn(shape: Shape, count: number): void {
    if (!shape.gpu) return;
    if (this.learned.push([shape, count]) > 2 * REMEMBERED_SHAPES) this.learned.splice(0, REMEMBERED_SHAPES);
    for (const { index } of this.rankings.values()) index.learn(shape, count);
  }

  ranked(demand: Demand, { purpose, unheld }: Outlook): Iterable<Candidate> {
    const { selector, custom, claims } = demand;
    const conditions = (selector ?? custom) ? JSON.stringify([selector, custom]) : '';
    const takesDevices = !!claims?.some(({ devices }) =>
      devices.requests?.some(({ exactly }) => !exactly?.adminAccess),
    );
    const { index, stale } = this.rankingOf(
      `${purpose} ${!unheld} ${claimsDevices(demand)} ${takesDevices} ${conditions}`,
    );
    const sizeless = { cpuMillis: 0, memoryBytes: 0, selector, custom, claims };
    for (const node of stale) {
      const whole = this.vacancies.get(node);
      const vacancy = whole && unheld ? unheld(whole) : whole;
      if (!vacancy || (takesDevices && vacancy.spent) || refusalOf(vacancy, sizeless, purpose))
        index.delete(node);
      else {
        const { free, gpus, empty = false } = vacancy;
        index.set(node, { cpuMillis: free.cpuMillis, memoryBytes: free.memoryBytes, gpus, idle: empty });
      }
    }
    stale.clear();
    return index.ranked(demand);
  }

  private rankingOf(key: string): Ranking {
    let ranking = this.rankings.get(key);
    if (!ranking) {
      const [oldest] = [...this.rankings].sort(([, a], [, b]) => a.readAt - b.readAt);
      if (oldest && this.rankings.size >= MAX_RANKINGS) this.rankings.delete(oldest[0]);
      ranking = { index: new PackingIndex(), stale: new Set(this.vacancies.keys()), readAt: 0 };
      for (const [shape, count] of this.learned) ranking.index.learn(shape, count);
      this.rankings.set(key, ranking);
    }
    ranking.readAt = ++this.reads;
    return ranking;
  }
}
