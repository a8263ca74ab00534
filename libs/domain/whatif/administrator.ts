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
  private readonly projects = new Map<string, Project>();
  private readonly replaced: ReadonlySet<string | undefined>;

  constructor(
    private readonly ledger: MemoryLedger,
    private readonly scenario: Scenario,
  ) {
    this.replaced = new Set(scenario.objects?.map((object) => identityOf(object, 'default')));
  }

  /** Projects that were applied together make sense only together, so the facts of an instant are taken at once. */
  plan(agenda: Agenda, changes: readonly PastChange[], fromMs: number): void {
    const instants = new Map<number, Fact[]>([[fromMs, [{ type: 'rules.changed', data: DEFAULT_RULES }]]]);
    for (const { atMs, fact } of changes) {
      const facts = instants.get(Math.max(atMs, fromMs)) ?? [];
      instants.set(Math.max(atMs, fromMs), facts);
      facts.push(fact);
    }
    for (const [atMs, facts] of instants) agenda.at(atMs, 'cluster', () => this.take(facts, atMs === fromMs));
  }

  private take(facts: readonly Fact[], isFirst: boolean): void {
    const { ledger, projects } = this;
    for (const fact of facts) {
      if (fact.type === 'rules.changed') ledger.record({ ...fact, data: { ...fact.data, ...UNBOUNDED } });
      else if (fact.type === 'project.applied') projects.set(fact.data.object.name, fact.data.object);
      else if (fact.type === 'object.deleted' && fact.data.kind === 'Project')
        projects.delete(fact.data.name);
      else if (!this.replaced.has(identityIn(fact))) ledger.record(fact);
    }
    const wanted = this.wantedProjects();
    for (const name of [...ledger.cluster.shares.projects.keys()])
      if (!wanted.has(name)) ledger.record({ type: 'object.deleted', data: { kind: 'Project', name } });
    const others = isFirst ? (this.scenario.objects ?? []).filter(({ kind }) => kind !== 'Project') : [];
    this.apply([
      ...[...wanted.values()].map((project) => ({ kind: 'Project' as const, project })),
      ...others,
    ]);
  }

  private wantedProjects(): Map<string, Project> {
    const { objects = [], weights = [] } = this.scenario;
    const wanted = new Map(this.projects);
    for (const object of objects)
      if (object.kind === 'Project') wanted.set(object.project.name, object.project);
    for (const [name, weight] of weights) wanted.set(name, { ...wanted.get(name), name, weight });
    return wanted;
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
