// What a job that runs again makes of the lines of its parents: which tasks can run, and whom they must wait for.
import { condition, type Condition, type Dependencies } from '#contracts';
import { IndexRanges } from './index-ranges.js';
import { unionOf, type KnownJob, type Line, type Member } from './line.js';

/** Why tasks would only be cancelled again. */
export type Obstacle =
  | { kind: 'unsuccessful'; parent: KnownJob }
  | { kind: 'not-needed'; parent: KnownJob }
  /** A parent is in a project that the caller cannot see. */
  | { kind: 'hidden' };

/** The line of a parent, and those of its indexes that the job named, since it may have named only a retry. */
interface Parent {
  line: Line;
  scope: IndexRanges;
}

function unsuccessfulIn({ members }: Line, among: IndexRanges): Obstacle | undefined {
  const parent = members.find(({ latest, unsuccessful }) =>
    latest.intersect(among).overlaps(unsuccessful),
  )?.job;
  return parent && { kind: 'unsuccessful', parent };
}

/**
 * For `after`: the members that still run, and the later ones that make up for their failures. `open` is what none
 * makes up for.
 */
function awaitedIn({ line, scope }: Parent): { members: Member[]; open: IndexRanges } {
  let open = new IndexRanges();
  const members = line.members.filter(({ all, latest, unfinished, unsuccessful }) => {
    if (!unfinished.overlaps(scope) && !latest.overlaps(open)) return false;
    open = unionOf([open.without(all), unsuccessful]);
    return true;
  });
  return { members, open };
}

/** For `afterFailed`: a member whose failure stands, or else the newest that may yet fail. */
function failingIn({ line, scope }: Parent): Member | undefined {
  const failed = line.members.find(
    ({ job, latest }) => job && latest.intersect(scope).overlaps(job.tasks.failed),
  );
  return failed ?? line.running(scope).at(-1);
}

/** The original's dependencies, since a retry lists only those parents that it still had to wait for. */
export class RetryParents {
  private readonly under: Record<Condition, Parent[]> = {
    after: [],
    afterAny: [],
    afterFailed: [],
    afterEach: [],
  };
  private readonly hidden = new Set<Condition>();

  constructor(
    private readonly line: Line,
    lines: ReadonlyMap<string, Line>,
  ) {
    const { hasRun } = line;
    for (const name of condition.options) {
      const named = new Map<Line, IndexRanges[]>();
      for (const id of line.original.spec.dependencies?.[name] ?? []) {
        const parent = lines.get(id);
        const tasks = parent?.members.find((member) => member.id === id)?.all;
        if (parent && tasks) named.set(parent, [...(named.get(parent) ?? []), tasks]);
        else if (name === 'afterEach' || !hasRun) this.hidden.add(name);
      }
      // A job that has run for a failure does not need the failure to last.
      const parents = this.under[name === 'afterFailed' && hasRun ? 'afterAny' : name];
      for (const [parent, sets] of named) parents.push({ line: parent, scope: unionOf(sets) });
    }
  }

  /** Those of the tasks for which a retry of a parent is planned. No job is cancelled for its `afterAny`. */
  reached(tasks: IndexRanges): IndexRanges {
    const { after, afterFailed, afterEach } = this.under;
    if ([...after, ...afterFailed].some(({ line, scope }) => line.planned.overlaps(scope))) return tasks;
    return unionOf(afterEach.map(({ line }) => line.planned.intersect(tasks)));
  }

  /** Those of the tasks that can run, and the first obstacle to the others. */
  sift(tasks: IndexRanges): { runnable: IndexRanges; obstacle?: Obstacle } {
    let obstacle = this.obstacleToAll();
    if (obstacle) return { runnable: new IndexRanges(), obstacle };
    let runnable = tasks;
    for (const { line } of this.under.afterEach) {
      obstacle ??= unsuccessfulIn(line, runnable);
      runnable = runnable.without(line.unsuccessful);
    }
    // A task that failed had run, so its parents' tasks had succeeded.
    if (this.hidden.has('afterEach'))
      runnable = runnable.intersect(this.line.latestAmong((job) => job.tasks.failed));
    return { runnable, obstacle: runnable.size < tasks.size ? (obstacle ?? { kind: 'hidden' }) : undefined };
  }

  /** For tasks that can run. A parent that has nothing left to decide is left out. */
  dependenciesFor(tasks: IndexRanges): Dependencies | undefined {
    const { after, afterAny, afterFailed, afterEach } = this.under;
    const failing = new Set(afterFailed.flatMap((parent) => failingIn(parent) ?? []));
    const lists: Record<Condition, Member[]> = {
      after: after.flatMap((parent) => awaitedIn(parent).members),
      afterAny: [...afterAny, ...afterFailed]
        .flatMap(({ line, scope }) => line.running(scope))
        .filter((member) => !failing.has(member)),
      afterFailed: [...failing],
      afterEach: afterEach.flatMap(({ line }) =>
        line.running(tasks).length > 0 ? line.members.filter(({ latest }) => latest.overlaps(tasks)) : [],
      ),
    };
    const names = condition.options.filter((name) => lists[name].length > 0);
    if (names.length === 0) return undefined;
    return Object.fromEntries(names.map((name) => [name, lists[name].map(({ id }) => id)]));
  }

  private obstacleToAll(): Obstacle | undefined {
    if ([...this.hidden].some((name) => name !== 'afterEach')) return { kind: 'hidden' };
    for (const parent of this.under.afterFailed) {
      if (failingIn(parent)) continue;
      return unsuccessfulIn(parent.line, parent.scope) ?? { kind: 'not-needed', parent: parent.line.newest };
    }
    for (const parent of this.under.after) {
      const obstacle = unsuccessfulIn(parent.line, unionOf([parent.scope, awaitedIn(parent).open]));
      if (obstacle) return obstacle;
    }
    return undefined;
  }
}
