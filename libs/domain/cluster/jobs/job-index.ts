import type { Job } from '../entities.js';

/** The live jobs, by what a person may call them. */
export class JobIndex {
  /** Most names are used once, and a set for each would take several times the memory. */
  private readonly byName = new Map<string, Job | Set<Job>>();
  private readonly byPosition = new Map<number, Job>();

  add(job: Job): void {
    this.byPosition.set(job.position, job);
    const { name } = job.spec;
    if (name === undefined) return;
    const others = this.byName.get(name);
    this.byName.set(name, others instanceof Set ? others.add(job) : others ? new Set([others, job]) : job);
  }

  delete(job: Job): void {
    this.byPosition.delete(job.position);
    const { name } = job.spec;
    if (name === undefined) return;
    const all = this.byName.get(name);
    if (!(all instanceof Set)) return void this.byName.delete(name);
    all.delete(job);
    if (all.size === 1) for (const last of all) this.byName.set(name, last);
  }

  /** Oldest first. */
  named(name: string): Job[] {
    const found = this.byName.get(name) ?? [];
    return found instanceof Set ? [...found] : [found].flat();
  }

  /** A job's position is the number in its id. */
  at(position: number): Job | undefined {
    return this.byPosition.get(position);
  }
}
