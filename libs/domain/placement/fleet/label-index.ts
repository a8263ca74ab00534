import type { SelectorTerm } from '#contracts';
import type { Vacancy } from '../nodes/vacancy.js';

/** Nodes by label. */
export class LabelIndex {
  private readonly nodes = new Map<string, Set<string>>();

  add({ node, labels }: Vacancy): void {
    for (const [key, value] of Object.entries(labels)) {
      this.nodes.set(`${key}=${value}`, (this.nodes.get(`${key}=${value}`) ?? new Set<string>()).add(node));
    }
  }

  delete({ node, labels }: Vacancy): void {
    for (const [key, value] of Object.entries(labels)) {
      const nodes = this.nodes.get(`${key}=${value}`);
      if (nodes?.delete(node) && nodes.size === 0) this.nodes.delete(`${key}=${value}`);
    }
  }

  /** The nodes that one of the selector's terms allows, if any term allows no more than `most`. */
  few(selector: readonly SelectorTerm[], most: number): string[] | undefined {
    for (const { key, operator, values } of selector) {
      if (operator !== 'in') continue;
      const sets = [...new Set(values)].flatMap((value) => this.nodes.get(`${key}=${value}`) ?? []);
      if (sets.reduce((sum, nodes) => sum + nodes.size, 0) <= most)
        return sets.flatMap((nodes) => [...nodes]);
    }
    return undefined;
  }
}
