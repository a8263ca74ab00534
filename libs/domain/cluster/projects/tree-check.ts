/**
 * Whether a tree of projects is sound: no cycle, not too deep, and no guarantee that a project above cannot cover.
 *
 * A command is judged by the tree that it leaves, so the order of its objects does not matter. What is found out about
 * a project is kept, so that a whole tree is checked in linear time; a check therefore serves one command only.
 */
import { didYouMean, formatList, LIMITS, type Project } from '#contracts';
import { reject } from '../decision.js';
import {
  addAmounts,
  amountIn,
  type Amounts,
  amountsOfGuarantee,
  amountsOfQuota,
  modelOf,
  tellAmount,
} from './amounts.js';
import type { ProjectTree } from './tree.js';

/** Stands for the parent of the projects that have none. No project can have this name. */
const TOP = '';

/** `H100` names `h100 80GB` too. */
function names(bounds: Amounts, resource: string): boolean {
  const one = new Map([[resource, 1]]);
  return (
    bounds.has(resource) || (!!modelOf(resource) && [...bounds.keys()].some((it) => amountIn(one, it) > 0))
  );
}

export class TreeCheck {
  #index: { children: Map<string, Project[]>; size: number } | undefined;
  private readonly promised = new Map<string, Amounts>();
  private readonly heights = new Map<string, number>();
  private readonly covered = new Set<Project>();

  constructor(private readonly tree: ProjectTree) {}

  /** Throws unless the tree is sound around a project that is being applied. */
  check(name: string): void {
    const { tree } = this;
    if (this.index.size > LIMITS.projects)
      reject('too-large', `a cluster may have at most ${LIMITS.projects} projects`);
    const { parent } = tree.get(name) ?? {};
    if (parent !== undefined && !tree.get(parent)) {
      const others = [...tree.all()].flatMap((it) => (it.name === name ? [] : it.name));
      const advice = didYouMean(parent, others) || '; apply one too, which needs only its name';
      reject('unknown-object', `parent: no Project is named ${parent}${advice}`);
    }
    const line = tree.lineOf(name);
    const again = line.find((above, at) => line.indexOf(above) < at);
    if (again) reject('invalid', `parent: ${again.name} would be under itself`);
    if (line.length + this.heightOf(name) > LIMITS.projectDepth)
      reject('too-large', `parent: projects may be at most ${LIMITS.projectDepth} levels deep`);
    for (const project of line)
      if (!this.covered.has(project)) this.checkCover(project, project.name === name);
  }

  checkRemoval(name: string): void {
    const children = this.childrenOf(name).map((child) => child.name);
    if (children.length > 0)
      reject(
        'invalid',
        `name: ${name} is the parent of ${formatList(children)}; first move or delete what is under it`,
      );
  }

  /**
   * To the projects under this one together, or to all projects. One that has no guarantee of its own for a resource
   * passes on what is promised under it.
   */
  promisedBy(name = TOP, depth = 0): Amounts {
    const known = this.promised.get(name);
    if (known) return known;
    const sum = new Map<string, number>();
    // What lies deeper is refused when its own turn comes.
    for (const child of depth < LIMITS.projectDepth ? this.childrenOf(name) : []) {
      const own = amountsOfGuarantee(child.guarantee);
      const below = [...this.promisedBy(child.name, depth + 1)].filter(([it]) => !names(own, it));
      addAmounts(sum, new Map([...below, ...own]));
    }
    this.promised.set(name, sum);
    return sum;
  }

  private get index(): { children: Map<string, Project[]>; size: number } {
    if (this.#index) return this.#index;
    const index = { children: new Map<string, Project[]>(), size: 0 };
    for (const project of this.tree.all()) {
      const siblings = index.children.get(project.parent ?? TOP) ?? [];
      index.children.set(project.parent ?? TOP, siblings);
      siblings.push(project);
      index.size++;
    }
    return (this.#index = index);
  }

  private childrenOf(name: string): readonly Project[] {
    return this.index.children.get(name) ?? [];
  }

  /** How many levels are below it, counted no further than is allowed. */
  private heightOf(name: string, depth = 0): number {
    let height = this.heights.get(name);
    if (height !== undefined || depth > LIMITS.projectDepth) return height ?? 0;
    height = this.childrenOf(name).reduce(
      (most, it) => Math.max(most, 1 + this.heightOf(it.name, depth + 1)),
      0,
    );
    this.heights.set(name, height);
    return height;
  }

  private checkCover(project: Project, isApplied: boolean): void {
    const { name } = project;
    const [guarantee, limit] = [amountsOfGuarantee(project.guarantee), amountsOfQuota(project.limit)];
    const promised = this.promisedBy(name);
    const refuse = (field: string, who: string, amounts: Amounts, bounds: Amounts, what: string): void => {
      for (const [resource, bound] of bounds)
        if (amountIn(amounts, resource) > bound)
          reject(
            'invalid',
            `${field}: ${who} would be guaranteed ${tellAmount(resource, amountIn(amounts, resource))}, but ${what} is ${tellAmount(resource, bound)}`,
          );
    };
    const under = `the projects under ${name}`;
    refuse('guarantee', name, guarantee, limit, 'its limit');
    refuse('guarantee', under, promised, guarantee, 'its own guarantee');
    refuse(isApplied ? 'limit' : 'guarantee', under, promised, limit, 'its limit');
    // GPUs that are guaranteed only by model cannot be passed on as another model.
    if (project.guarantee?.gpuModels && project.guarantee.gpuMillis === undefined) {
      const others = [...promised.keys()].filter((it) => modelOf(it) && !names(guarantee, it));
      refuse('guarantee', under, promised, new Map(others.map((it) => [it, 0])), 'its own guarantee');
    }
    this.covered.add(project);
  }
}
