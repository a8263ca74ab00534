// The scenario that the flags describe, checked against the history before anything is replayed.
import {
  counted,
  didYouMean,
  formatList,
  LIMITS,
  projectFields,
  type NodeType,
  type Project,
} from '#contracts';
import { matchesGpu } from '#domain/devices';
import type { History, PastNode, Scenario } from '#domain/whatif';
import { splitPair } from '../flags.js';
import type { LoadedObject } from '../manifests/load.js';
import type { WhatifFlags } from './flags.js';
import { checkModel, FleetEditor } from './fleet/fleet-editor.js';
import { describeFleet, distinctNodes, formatCores, shapeOf } from './fleet/nodes.js';
import { poolPartOf, resizedPool } from './fleet/pool.js';
import { invalidAt } from './invalid-at.js';

export interface Changes {
  scenario: Scenario;
  /** Each in a few words. None when nothing is changed. */
  told: string[];
  /** On changes that may do less than was meant. */
  notes: string[];
}

export async function loadObjects(paths: string[] = []): Promise<LoadedObject[]> {
  if (paths.length === 0) return [];
  const { checkAsCluster, loadManifests } = await import('../manifests/load.js');
  const objects = await loadManifests(paths);
  for (const { checked, origin } of objects)
    if (checked.kind === 'Job' || checked.kind === 'Group')
      throw invalidAt(
        origin,
        `a ${checked.kind} cannot be added to a history, since nothing says how long it runs`,
      );
  await checkAsCluster(objects);
  return objects;
}

export function changesOf(history: History, flags: WhatifFlags, objects: LoadedObject[]): Changes {
  const fleet = flags.swf === undefined ? fleetChanges(history, flags, objects) : poolChanges(history, flags);
  const projects = projectChanges(history, flags, objects);
  const shapes = [...history.nodes, ...(fleet.scenario.addNodes ?? [])].map(shapeOf);
  for (const { checked, origin } of objects) {
    if (checked.kind !== 'Project') continue;
    for (const field of ['guarantee', 'limit', 'ownerLimit'] as const)
      for (const model of Object.keys(checked.project[field]?.gpuModels ?? {}))
        checkModel(`${origin}: ${field}.gpuModels`, model, shapes);
  }
  return {
    scenario: { ...fleet.scenario, ...projects.scenario, policy: flags.policy },
    told: [...fleet.told, ...projects.told],
    notes: [...fleet.notes, ...projects.notes],
  };
}

function poolChanges({ nodes }: History, { addGpus, addNodes = [], removeNodes = [] }: WhatifFlags): Changes {
  if (addGpus)
    throw invalidAt('--add-gpus', 'an SWF log has no GPUs; add processors, as in --add-nodes cpu=28');
  const [pool] = nodes;
  if (!pool || addNodes.length + removeNodes.length === 0) return { scenario: {}, told: [], notes: [] };
  const resized = resizedPool(
    pool,
    poolPartOf('--add-nodes', addNodes),
    poolPartOf('--remove-nodes', removeNodes),
  );
  const [from, to] = [pool, resized].map(({ offer }) => offer.resources.cpuMillis) as [number, number];
  return {
    scenario: { removeNodes: [pool.name], addNodes: [resized] },
    told: [`${formatCores(to, 'processor')} in place of ${from / 1000}`],
    notes: [],
  };
}

function fleetChanges(history: History, flags: WhatifFlags, objects: LoadedObject[]): Changes {
  const types = new Map<string, NodeType>();
  for (const { fact } of history.changes ?? [])
    if (fact.type === 'nodetype.applied') types.set(fact.data.type.name, fact.data.type);
  for (const { checked } of objects)
    if (checked.kind === 'NodeType') types.set(checked.type.name, checked.type);
  const editor = new FleetEditor(history, 'added', types);
  const added = [
    ...(flags.addGpus ?? []).map((typed) => editor.gpus('--add-gpus', typed)),
    ...(flags.addNodes ?? []).map((typed) => editor.nodes('--add-nodes', typed)),
  ];
  const removed = new Set(flags.removeNodes?.flatMap((typed) => editor.remove('--remove-nodes', typed)));
  for (const { checked, origin } of objects)
    if (checked.kind === 'NodeType' && !editor.usedTypes.has(checked.type.name))
      throw invalidAt(
        origin,
        `a NodeType adds no nodes by itself; add --add-nodes like=${checked.type.name},count=2`,
      );
  if (added.length === 0 && removed.size > 0 && removed.size === distinctNodes(history.nodes).length)
    throw invalidAt('--remove-nodes', 'leaves no node');
  const gone = history.nodes.filter(({ name }) => removed.has(name));
  return {
    scenario: { addNodes: added.flat(), removeNodes: [...removed] },
    told: [
      ...added.map((nodes) => `add ${describeFleet(nodes)}`),
      ...(gone.length > 0 ? [`remove ${describeFleet(gone)}`] : []),
    ],
    notes: aboutOtherModels(history, added.flat()),
  };
}

/** New GPUs that stay idle would otherwise look like GPUs that nobody needs. */
function aboutOtherModels({ jobs }: History, added: PastNode[]): string[] {
  const models = [...new Set(added.flatMap((node) => shapeOf(node).gpus ?? []))];
  if (models.length === 0) return [];
  const kept = jobs.filter(({ spec: { demand } }) => {
    const wanted = demand.gpu?.models;
    return wanted && !models.some((model) => matchesGpu({ model }, { models: wanted }));
  });
  return kept.length > 0
    ? [
        `${counted(kept.length, 'job')} asked for another model, and cannot use the added GPUs. --any-gpu lifts that.`,
      ]
    : [];
}

function projectChanges(history: History, flags: WhatifFlags, objects: LoadedObject[]): Changes {
  const known = new Set<string>();
  for (const work of [history.jobs, history.groups ?? []]) for (const { project } of work) known.add(project);
  for (const { fact } of history.changes ?? [])
    if (fact.type === 'project.applied') known.add(fact.data.object.name);
  const applied = objects.flatMap(({ checked, origin }) =>
    checked.kind === 'Project' ? { ...checked.project, origin } : [],
  );
  const hint =
    known.size === 1 && flags.swf !== undefined && !flags.projectsFrom
      ? '; --projects-from group or user makes projects of an SWF log'
      : `; it has ${formatList([...known])}`;
  const unknown = (where: string, name: string, candidates: Iterable<string>): Error =>
    invalidAt(where, `the history has no project named "${name}"${didYouMean(name, candidates) || hint}`);

  // A site's file may well have projects that were idle. One that is nearly the name of another is a slip.
  const idle = idleProjects(applied, known);
  const appliedNames = new Set(applied.map(({ name }) => name));
  const unapplied = [...known].filter((name) => !appliedNames.has(name));
  const slip =
    idle.length === applied.length ? idle[0] : idle.find(({ name }) => didYouMean(name, unapplied));
  if (slip) throw unknown(slip.origin, slip.name, unapplied);

  const all = new Set([...known, ...appliedNames, ...applied.flatMap(({ parent }) => parent ?? [])]);
  const weights = new Map<string, number>();
  for (const typed of flags.weight ?? []) {
    const [name, amount] = splitPair('--weight', typed);
    const weight = projectFields.shape.weight.safeParse(amount.trim() ? Number(amount) : NaN).data;
    if (weight === undefined)
      throw invalidAt(
        '--weight',
        `expected a number from 0 to ${LIMITS.projectWeight} for ${name}, got "${amount}"`,
      );
    if (!all.has(name)) throw unknown('--weight', name, all);
    if (weights.has(name)) throw invalidAt('--weight', `${name} is given twice`);
    weights.set(name, weight);
  }
  const { preemptible = [] } = flags;
  for (const name of preemptible) if (!known.has(name)) throw unknown('--preemptible', name, known);
  const kept = objects.map(({ checked }) => checked).filter(({ kind }) => kind !== 'NodeType');
  return {
    scenario: { objects: kept, weights, preemptible },
    told: [
      ...(kept.length > 0 ? [`apply ${formatList(flags.apply ?? [])}`] : []),
      ...[...weights].map(([name, weight]) => `weight ${weight} for ${name}`),
      ...(preemptible.length > 0 ? [`make the jobs of ${formatList(preemptible)} preemptible`] : []),
    ],
    notes: [
      ...(idle.length > 0 ? [`The history has no work of ${formatList(idle.map(({ name }) => name))}.`] : []),
      ...(flags.policy === 'easy' && weights.size > 0
        ? ['Weights make no difference to the policy easy.']
        : []),
    ],
  };
}

/** Those that are not known, and have no known project below them. */
function idleProjects<Applied extends Project>(applied: Applied[], known: ReadonlySet<string>): Applied[] {
  const parents = new Map(applied.map(({ name, parent }) => [name, parent]));
  const busy = new Set<string>();
  for (const name of known)
    for (let at: string | undefined = name; at !== undefined && !busy.has(at); at = parents.get(at))
      busy.add(at);
  return applied.filter(({ name }) => !busy.has(name));
}
