import { formatDuration, LIMITS, type Project } from '#contracts';
import { reject } from '../decision.js';
import { type Amounts, amountsOfQuota } from './amounts.js';

export interface AppliedProject extends Project {
  readonly position: number;
}

/** What holds for a project's jobs, by its own word or by that of a project above it. */
export type Terms = Pick<Project, 'maxPriority' | 'urgentPriority' | 'defaultTimeoutMs' | 'maxTimeoutMs'>;

/** The applied projects, with those that a command is about to apply, and what they pass down. */
export class ProjectTree {
  private readonly added: ReadonlyMap<string, Project>;

  constructor(
    private readonly applied: ReadonlyMap<string, Project>,
    added: readonly Project[] = [],
  ) {
    this.added = new Map(added.map((project) => [project.name, project]));
  }

  get(name: string | undefined): Project | undefined {
    return name === undefined ? undefined : (this.added.get(name) ?? this.applied.get(name));
  }

  *all(): Generator<Project> {
    for (const project of this.applied.values()) if (!this.added.has(project.name)) yield project;
    yield* this.added.values();
  }

  /** The project and those above it, nearest first, up to one more than may be. Of one that was never applied, none. */
  lineOf(name: string): Project[] {
    const line: Project[] = [];
    for (let at = this.get(name); at && line.length <= LIMITS.projectDepth; at = this.get(at.parent))
      line.push(at);
    return line;
  }

  ownerLimitOf(name: string): Amounts {
    const least = new Map<string, number>();
    for (const { ownerLimit } of this.lineOf(name))
      for (const [resource, amount] of amountsOfQuota(ownerLimit))
        least.set(resource, Math.min(amount, least.get(resource) ?? Infinity));
    return least;
  }

  /** From which priority on its work goes before that of other projects. */
  urgentPriorityOf(name: string): number {
    return this.nearest(name, 'urgentPriority') ?? Infinity;
  }

  termsOf(name: string): Terms {
    const maxTimeoutMs = this.tightest(name, 'maxTimeoutMs')?.most;
    const defaultMs = this.nearest(name, 'defaultTimeoutMs') ?? maxTimeoutMs;
    return {
      maxPriority: this.tightest(name, 'maxPriority')?.most,
      urgentPriority: this.nearest(name, 'urgentPriority'),
      defaultTimeoutMs: defaultMs && Math.min(defaultMs, maxTimeoutMs ?? Infinity),
      maxTimeoutMs,
    };
  }

  checkPriority(name: string, priority: number): void {
    const tightest = this.tightest(name, 'maxPriority');
    if (tightest && priority > tightest.most)
      reject('invalid', `priority: must be at most ${tightest.most} in project ${tightest.name}`);
  }

  checkTimeout(name: string, timeoutMs: number): void {
    const tightest = this.tightest(name, 'maxTimeoutMs');
    if (tightest && timeoutMs > tightest.most)
      reject(
        'invalid',
        `timeout: must be at most ${formatDuration(tightest.most)} in project ${tightest.name}`,
      );
  }

  /** The timeout that a new job gets. */
  timeoutFor(name: string, askedMs: number | undefined): number | undefined {
    if (askedMs === undefined) return this.termsOf(name).defaultTimeoutMs;
    this.checkTimeout(name, askedMs);
    return askedMs;
  }

  private nearest(name: string, field: 'urgentPriority' | 'defaultTimeoutMs'): number | undefined {
    return this.lineOf(name).find((project) => project[field] !== undefined)?.[field];
  }

  private tightest(
    name: string,
    field: 'maxPriority' | 'maxTimeoutMs',
  ): { name: string; most: number } | undefined {
    let tightest;
    for (const { name: at, [field]: most } of this.lineOf(name))
      if (most !== undefined && most < (tightest?.most ?? Infinity)) tightest = { name: at, most };
    return tightest;
  }
}
