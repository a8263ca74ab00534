import { IndexRanges, type Cluster } from '../cluster/index.js';

const isAbsent = (value: unknown): boolean =>
  value === undefined || (value instanceof IndexRanges && value.size === 0);

/**
 * A plain copy of everything that the cluster holds, for comparing two of them. It walks whatever fields it
 * finds, so one that a snapshot forgets shows as a difference. Entities refer to each other by name.
 */
export function liveStateOf(cluster: Cluster): unknown {
  const {
    nodes,
    jobs,
    attempts,
    groups,
    devices,
    backlog,
    attemptsByOwner,
    closedTo,
    shares,
    preemptions,
    ...rest
  } = cluster;
  const names = new Map<unknown, string>();
  for (const entities of [nodes, jobs, attempts, groups])
    for (const [name, entity] of entities) names.set(entity, name);
  const bundles = [...groups.values()].flatMap((group) => group.bundles);
  for (const bundle of bundles) names.set(bundle, `${bundle.group.name}/${bundle.index}`);

  for (const [position, preemption] of preemptions) names.set(preemption, `preemption ${position}`);
  const accounts = [...shares.all()].map((it) => [it, `${it.kind} ${it.project} ${it.name}`] as const);
  for (const [account, name] of accounts.sort(([, a], [, b]) => (a < b ? -1 : 1))) names.set(account, name);

  const unordered = new Set<unknown>([
    shares.capacity,
    shares.guaranteed,
    cluster.preemptible,
    ...accounts.flatMap(([it]) => [it.children, it.held, it.leaving, it.kept, it.recent]),
  ]);

  const fieldsOf = (object: object): unknown =>
    Object.fromEntries(
      Object.entries(object).flatMap(([name, value]) => (isAbsent(value) ? [] : [[name, copy(value)]])),
    );
  const copy = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof IndexRanges) return [...value.ranges()];
    if (unordered.has(value)) return [...(value as Set<unknown>)].map(copy).sort();
    if (Array.isArray(value) || value instanceof Set || value instanceof Map) return [...value].map(copy);
    return names.get(value) ?? fieldsOf(value);
  };
  const projects = [...jobs.values(), ...groups.values()].map(({ project }) => project);
  return {
    rest: fieldsOf(rest),
    entities: [...names].map(([entity, name]) => [name, fieldsOf(entity as object)]),
    byOwner: [attemptsByOwner, closedTo].map((map) => Object.fromEntries(copy(map) as [string, unknown][])),
    // These two keep caches and sums in an order that does not matter, so they are asked instead.
    backlog: [backlog.totalBytes, projects.map((project) => backlog.bytesOf(project))],
    shares: copy([
      shares.projects,
      shares.capacity,
      shares.guaranteed,
      shares.halfLifeMs,
      Array.from(shares.records(), (record) => ({ ...record, recent: record.recent.sort() })),
    ]),
    slices: copy([...devices.sources()]),
    devices: [...nodes.values()].map((node) => {
      const { version, devices: reached } = devices.inventoryOf(node);
      return copy([version, reached.map(({ key }) => [key, devices.useOf(key)])]);
    }),
  };
}
