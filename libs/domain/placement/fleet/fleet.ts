import type { Cluster } from '../../cluster/index.js';
import type { Floor } from '../nodes/floor.js';
import { hasGrown, type Vacancy } from '../nodes/vacancy.js';
import { LabelIndex } from './label-index.js';
import { type Outlook, Rankings } from './rankings.js';
import { vacancyOf } from './vacancy-of.js';
import type { Views } from './views.js';

/** A selector that allows no more nodes than this needs no index of its own. */
const FEW_NODES = 16;

/** What has happened to nodes since it was last taken. */
export class News {
  /** Something may fit on these that did not before. */
  readonly freed = new Set<string>();
  /** The groups with bundles on nodes that changed. */
  readonly groups = new Set<string>();
  /** Nodes that now reach other devices, or are gone. */
  readonly inventories = new Set<string>();
  /** A node joined or left, or changed what it offers or whether it drains. */
  layout = false;
}

/** The vacancy of every living node, kept in step with the ledger at a cost that follows the changes. */
export class Fleet {
  readonly vacancies = new Map<string, Vacancy>();
  readonly rankings = new Rankings(this.vacancies);
  private readonly labels = new LabelIndex();
  private readonly touched: Set<string>;
  private news = new News();

  constructor(
    private readonly cluster: Cluster,
    private readonly views: Views,
  ) {
    this.touched = new Set(cluster.nodes.keys());
  }

  /** The node is to be read from the ledger again. */
  touch(node: string): void {
    this.touched.add(node);
  }

  /** For room that a vacancy does not show: a device, or what a hold kept. */
  free(node: string): void {
    this.touched.add(node);
    this.news.freed.add(node);
  }

  /** Lays a proposal over the ledger's state, until the next `refresh`. */
  overlay(vacancy: Vacancy): void {
    this.vacancies.set(vacancy.node, vacancy);
    this.rankings.changed(vacancy.node);
    this.touched.add(vacancy.node);
  }

  refresh(): void {
    for (const name of this.touched) this.read(name);
    this.touched.clear();
  }

  takeNews(): News {
    const { news } = this;
    this.news = new News();
    return news;
  }

  floor(outlook: Outlook): Floor {
    return {
      get: (node) => this.vacancies.get(node),
      ranked: (demand) => {
        const few = demand.selector && this.labels.few(demand.selector, FEW_NODES);
        if (!few) return this.rankings.ranked(demand, outlook);
        const freeCpu = (node: string): number => this.vacancies.get(node)?.free.cpuMillis ?? 0;
        return few.sort((a, b) => freeCpu(a) - freeCpu(b)).map((node) => ({ node, gpus: [] }));
      },
    };
  }

  private read(name: string): void {
    const node = this.cluster.nodes.get(name);
    const before = this.vacancies.get(name);
    const now =
      node?.life === 'alive'
        ? vacancyOf(this.cluster.devices, node, this.views.of(name, node.registration.connection))
        : undefined;
    if (now) this.vacancies.set(name, now);
    else this.vacancies.delete(name);
    this.rankings.changed(name);
    if (before?.labels !== now?.labels) {
      if (before) this.labels.delete(before);
      if (now) this.labels.add(now);
    }
    const { news } = this;
    if (now && (!before || hasGrown(before, now))) news.freed.add(name);
    if (before?.inventory !== now?.inventory) news.inventories.add(name);
    news.layout ||=
      before?.labels !== now?.labels ||
      before?.draining !== now?.draining ||
      before?.inventory !== now?.inventory;
    for (const { group } of node?.bundles ?? []) if (group.jobs.size > 0) news.groups.add(group.name);
  }
}
