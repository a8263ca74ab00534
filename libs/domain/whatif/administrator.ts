import { BerthError, didYouMean, identityOf, type Fact, type ManifestObject, type Project } from '#contracts';
import { applyObjects, DEFAULT_RULES, reject } from '../cluster/index.js';
import type { Agenda } from './agenda.js';
import type { History, PastChange } from './history.js';
import type { MemoryLedger } from './memory-ledger.js';
import type { Scenario } from './scenario.js';

/** The cluster took all this work, so the replay has room for it, however long it comes to wait. */
const UNBOUNDED = { backlogBytes: Number.MAX_SAFE_INTEGER };

/** Refuses a scenario that would silently change nothing, or that adds work whose run time nobody knows. */
export function checkScenario({ jobs, groups = [], changes = [] }: History, scenario: Scenario): void {
  const { objects = [], weights = new Map<string, number>(), preemptible = [] } = scenario;
  const projects = new Set<string>();
  for (const work of [jobs, groups]) for (const { project } of work) projects.add(project);
  for (const { fact } of changes) if (fact.type === 'project.applied') projects.add(fact.data.object.name);
  for (const object of objects) {
    if (object.kind === 'Project') projects.add(object.project.name);
    if (object.kind === 'Job' || object.kind === 'Group')
      reject('invalid', `a ${object.kind} cannot be added to a history, since nothing says how long it runs`);
  }
  for (const name of [...weights.keys(), ...preemptible])
    if (!projects.has(name))
      reject('unknown-project', `the history has no project named ${name}${didYouMean(name, projects)}`);
}

/** As `identityOf` has it, if the fact is about an applied object. */
function identityIn({ type, data }: Fact): string | undefined {
  if (type === 'object.deleted') return `${data.kind} ${data.name}`;
  if (type === 'nodetype.applied') return `NodeType ${data.type.name}`;
  const isApplied = type === 'deviceclass.applied' || type === 'slice.applied';
  return isApplied ? `${data.object.kind} ${data.object.metadata.name}` : undefined;
}

/** Sets rules and applies objects when the history did, with those of the scenario in place of the history's own. */
export class Administrator {
  /** As they really were by now. */
  private readonly past = new Map<string, Project>();
  private readonly given = new Map<string, Project>();
  private readonly parents = new Map<string, Project>();
  private readonly replaced: ReadonlySet<string | undefined>;
  /** The projects that are not yet as they should be. */
  private readonly stale: Set<string>;

  constructor(
    private readonly ledger: MemoryLedger,
    private readonly scenario: Scenario,
  ) {
    const { objects = [], weights = new Map<string, number>() } = scenario;
    for (const object of objects)
      if (object.kind === 'Project') this.given.set(object.project.name, object.project);
    this.replaced = new Set(objects.map((object) => identityOf(object, 'default')));
    this.stale = new Set([...this.given.keys(), ...weights.keys()]);
  }

  /** Does what was done by now, but for `applyProjects`, and puts the rest on the agenda. */
  begin(agenda: Agenda, changes: readonly PastChange[]): void {
    this.take({ type: 'rules.changed', data: DEFAULT_RULES });
    // Projects that were applied together may make sense only together.
    const instants = new Map<number, Fact[]>();
    for (const { atMs, fact } of changes) {
      if (atMs <= this.ledger.nowMs) this.take(fact);
      else if (!instants.get(atMs)?.push(fact)) instants.set(atMs, [fact]);
    }
    this.keepParents(changes);
    this.apply(this.scenario.objects?.filter(({ kind }) => kind !== 'Project') ?? []);
    for (const [atMs, facts] of instants)
      agenda.at(atMs, 'cluster', () => {
        for (const fact of facts) this.take(fact);
        this.applyProjects();
      });
  }

  applyProjects(): void {
    const objects: ManifestObject[] = [];
    for (const name of this.stale) {
      const weight = this.scenario.weights?.get(name);
      const known = this.given.get(name) ?? this.past.get(name) ?? this.parents.get(name);
      const project = weight === undefined ? known : { ...known, name, weight };
      if (project) objects.push({ kind: 'Project', project });
      else if (this.ledger.cluster.shares.projects.has(name))
        this.ledger.record({ type: 'object.deleted', data: { kind: 'Project', name } });
    }
    this.stale.clear();
    this.apply(objects);
  }

  /** The scenario's projects are there throughout, so the history's projects above them must be too. */
  private keepParents(changes: readonly PastChange[]): void {
    const first = new Map<string, Project>();
    for (const { fact } of changes.toReversed())
      if (fact.type === 'project.applied') first.set(fact.data.object.name, fact.data.object);
    const line = new Set(this.given.values());
    for (const { parent = '' } of line) {
      const above = this.given.has(parent) ? undefined : (this.past.get(parent) ?? first.get(parent));
      if (!above) continue;
      line.add(above);
      this.parents.set(parent, above);
      this.stale.add(parent);
    }
  }

  private take(fact: Fact): void {
    const { type, data } = fact;
    if (type === 'rules.changed') this.ledger.record({ type, data: { ...data, ...UNBOUNDED } });
    else if (type === 'project.applied') {
      this.past.set(data.object.name, data.object);
      this.stale.add(data.object.name);
    } else if (type === 'object.deleted' && data.kind === 'Project') {
      this.past.delete(data.name);
      this.stale.add(data.name);
    } else if (!this.replaced.has(identityIn(fact))) this.ledger.record(fact);
  }

  private apply(objects: readonly ManifestObject[]): void {
    const entries = objects.map((object) => ({ object, project: 'default' }));
    try {
      this.ledger.decide((context) => applyObjects(context, entries));
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      // The reader never saw this list, so a place in it would say nothing.
      const named = (_: string, index: string): string =>
        identityOf(objects[Number(index)] as ManifestObject, 'default') ?? '';
      reject(error.code, error.message.replace(/^objects\[(\d+)\]/, named));
    }
  }
}
