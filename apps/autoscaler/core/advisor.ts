import { LIMITS, type Checked, type Result, type ScaleStatus, type WaitingWork } from '#contracts';
import { about, countWaiting, noteOn, problemOf, sizeOf, type Plan } from '#domain/scaling';
import type { Advisor } from './ports.js';
import type { Term } from './term.js';

const SHOWN_INSTANCES = 1000;
const SHOWN_WORK = 20;

const total = (amounts: number[]): number => amounts.reduce((sum, amount) => sum + amount, 0);

/** Answers for a term. Each answer waits for a commit, so that a deposed leader gives none. */
export class TermAdvisor implements Advisor {
  constructor(private readonly term: Term) {}

  async explain({ kind, name, position }: WaitingWork): Promise<Result<'autoscaler.explain'>> {
    const { term } = this;
    await this.catchUp(position);
    if (term.view.cluster.nodeTypes.size === 0) return {};
    const isMeant = (work: Plan['works'][number]): boolean => work.kind === kind && work.name === name;
    const recent = term.plan(true);
    const plan = recent.works.some(isMeant) || !term.planner.takesAll(term.situation) ? recent : term.plan();
    const work = plan.works.find(isMeant);
    const note = work && noteOn(plan, work);
    await term.journal.commit();
    return { note };
  }

  async status(): Promise<ScaleStatus> {
    const { term } = this;
    await this.catchUp((await term.ports.gcs.call('whoami', {})).position);
    const { fleet } = term.journal;
    const instances = [...fleet.instances.values()];
    const status = {
      costPerHour: total(instances.map(({ spec }) => spec.pricePerHour)),
      types: this.types(),
      instances: instances.slice(0, SHOWN_INSTANCES).map((instance) => {
        const { state, providerId, spec, requestedAtMs } = instance;
        return { ...about(instance), state, providerId, pricePerHour: spec.pricePerHour, requestedAtMs };
      }),
      demand: term.view.cluster.nodeTypes.size > 0 ? this.demand() : undefined,
      decisions: [...fleet.decisions],
    };
    await term.journal.commit();
    return status;
  }

  async events({ after }: Checked<'autoscaler.events'>): Promise<Result<'autoscaler.events'>> {
    const { journal, ports } = this.term;
    await journal.commit();
    const { position, hash } = journal.head;
    const bounds = { maxBytes: LIMITS.pageBytes, maxEntries: position - after };
    return {
      entries: after < position ? await ports.store.read(after, bounds) : [],
      head: { position, hash },
    };
  }

  /** A view that dozes off on the way must be asked once more, in case a node type has come. */
  private async catchUp(position: number): Promise<void> {
    await this.term.view.reach(position);
    await this.term.view.reach(position);
  }

  /** Those that are applied, and deleted ones that still have instances. */
  private types(): ScaleStatus['types'] {
    const { situation, shepherd } = this.term;
    const specs = [...situation.fleet.instances.values()].map(({ spec }) => spec);
    const deleted = specs.map((spec) => [spec.name, { ...spec, min: 0, max: 0 }] as const);
    return [...new Map([...deleted, ...situation.cluster.nodeTypes]).values()]
      .sort((a, b) => a.name.localeCompare(b.name, 'en'))
      .map((type) => {
        const { name, provider, min, max } = type;
        const prices = specs.filter((spec) => spec.name === name).map((spec) => spec.pricePerHour);
        const problem = problemOf(situation, type) ?? shepherd.listings.problemOf(provider);
        return { name, provider, min, max, instances: prices.length, costPerHour: total(prices), problem };
      });
  }

  private demand(): ScaleStatus['demand'] {
    const plan = this.term.plan(true);
    return {
      waiting: countWaiting(this.term.view.cluster),
      work: plan.works.slice(0, SHOWN_WORK).map((work) => ({
        kind: work.kind,
        name: work.name,
        waiting: sizeOf(work),
        note: noteOn(plan, work) ?? 'present nodes have room for it',
      })),
    };
  }
}
