import { didYouMean, formatDuration, formatList, LIMITS, type Project } from '#contracts';
import { reject } from '../decision.js';
import { addAmounts, type Amounts, amountsOfQuota, modelOf, tellAmount } from './amounts.js';

export interface AppliedProject extends Project {
  readonly position: number;
}

/** Models that are guaranteed also count as GPUs. */
function guaranteeOf({ guarantee }: Project): Map<string, number> {
  const amounts = new Map(amountsOfQuota(guarantee));
  const ofModels = [...amounts].reduce((sum, [name, amount]) => sum + (modelOf(name) ? amount : 0), 0);
  if (ofModels > 0 && !amounts.has('gpu')) amounts.set('gpu', ofModels);
  return amounts;
}

/** The applied projects, and those that a command is about to apply: what they pass down, and whether they add up. */
export class ProjectTree {
  private readonly added: ReadonlyMap<string, Project>;
  #children: Map<string, Project[]> | undefined;
  #promised: Map<Project, Amounts> | undefined;

  constructor(
    private readonly applied: ReadonlyMap<string, Project>,
    added: readonly Project[] = [],
  ) {
    this.added = new Map(added.map((project) => [project.name, project]));
  }

  /** The project and those above it, nearest first. Of one that was never applied, none. */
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
    return this.lineOf(name).find(({ urgentPriority }) => urgentPriority)?.urgentPriority ?? Infinity;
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
    if (askedMs !== undefined) this.checkTimeout(name, askedMs);
    const defaultMs = this.lineOf(name).find(({ defaultTimeoutMs }) => defaultTimeoutMs)?.defaultTimeoutMs;
    const timeoutMs = Math.min(
      askedMs ?? defaultMs ?? Infinity,
      this.tightest(name, 'maxTimeoutMs')?.most ?? Infinity,
    );
    return timeoutMs < Infinity ? timeoutMs : undefined;
  }

  /** Throws unless the tree is sound around a project that is being applied. */
  check(name: string): void {
    const line = this.lineOf(name);
    const { parent } = this.get(name) ?? {};
    if (parent !== undefined && !this.get(parent)) {
      const known = [...this.applied.keys(), ...this.added.keys()];
      reject(
        'unknown-object',
        `parent: no Project is named ${parent}${didYouMean(parent, known) || '; apply one too'}`,
      );
    }
    const again = line.findIndex((above, at) => line.indexOf(above) < at);
    if (again > 0) reject('invalid', `parent: ${line[again]?.name} would be under itself`);
    if (line.length + this.levelsBelow(name, LIMITS.projectDepth) > LIMITS.projectDepth)
      reject('too-large', `parent: projects may be at most ${LIMITS.projectDepth} levels deep`);
    if (!this.applied.has(name) && this.applied.size + this.added.size > LIMITS.projects)
      if (new Set([...this.applied.keys(), ...this.added.keys()]).size > LIMITS.projects)
        reject('too-large', `a cluster may have at most ${LIMITS.projects} projects`);
    for (const project of line) this.checkCover(project);
  }

  checkRemoval(name: string): void {
    const children = this.childrenOf(name).map((child) => child.name);
    if (children.length > 0)
      reject('invalid', `name: ${name} is the parent of ${formatList(children)}; move or delete those first`);
  }

  private get(name: string | undefined): Project | undefined {
    return name === undefined ? undefined : (this.added.get(name) ?? this.applied.get(name));
  }

  private tightest(
    name: string,
    field: 'maxPriority' | 'maxTimeoutMs',
  ): { name: string; most: number } | undefined {
    const bounds = this.lineOf(name).map((project) => ({
      name: project.name,
      most: project[field] ?? Infinity,
    }));
    return bounds.filter(({ most }) => most < Infinity).sort((a, b) => a.most - b.most)[0];
  }

  private childrenOf(name: string): readonly Project[] {
    if (!this.#children) {
      this.#children = new Map();
      for (const project of new Map([...this.applied, ...this.added]).values()) {
        const siblings = this.#children.get(project.parent ?? '') ?? [];
        this.#children.set(project.parent ?? '', siblings);
        siblings.push(project);
      }
    }
    return this.#children.get(name) ?? [];
  }

  private levelsBelow(name: string, most: number): number {
    const below = most > 0 ? this.childrenOf(name) : [];
    return below.reduce((levels, child) => Math.max(levels, 1 + this.levelsBelow(child.name, most - 1)), 0);
  }

  /** To the projects under it together. One that has no guarantee of its own passes on what is promised under it. */
  private promisedBy(project: Project): Amounts {
    const known = (this.#promised ??= new Map<Project, Amounts>()).get(project);
    if (known) return known;
    const sum = new Map<string, number>();
    for (const child of this.childrenOf(project.name))
      addAmounts(sum, new Map([...this.promisedBy(child), ...guaranteeOf(child)]));
    this.#promised.set(project, sum);
    return sum;
  }

  private checkCover(project: Project): void {
    const [promised, limit] = [this.promisedBy(project), amountsOfQuota(project.limit)];
    for (const [resource, amount] of guaranteeOf(project))
      if (amount > (limit.get(resource) ?? Infinity))
        reject(
          'invalid',
          `guarantee: ${project.name} would be guaranteed ${tellAmount(resource, amount)}, but its limit is ${tellAmount(resource, limit.get(resource) ?? 0)}`,
        );
    for (const [what, bounds] of [
      ['guarantee', guaranteeOf(project)],
      ['limit', limit],
    ] as const)
      for (const [resource, bound] of bounds)
        if ((promised.get(resource) ?? 0) > bound)
          reject(
            'invalid',
            `guarantee: the projects under ${project.name} would be guaranteed ${tellAmount(resource, promised.get(resource) ?? 0)} together, but its own ${what} is ${tellAmount(resource, bound)}`,
          );
  }
}
