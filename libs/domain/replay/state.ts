import type {
  DeviceGrant,
  GroupDetail,
  JobSummary,
  LiveAttemptSummary,
  NodeSummary,
  Project,
  Resources,
  Rules,
} from '#contracts';
import { describeGroup, summarizeAttempt, summarizeJob, summarizeNode } from '../cluster/index.js';
import type { Cluster, KeptRoom, Node } from '../cluster/index.js';
import { nothingUsed, resourcesOf } from '../fit/index.js';

export interface StateReport {
  position: number;
  timeline: string;
  rules: Rules;
  nodes: NodeSummary[];
  /** Unfinished ones. */
  jobs: JobSummary[];
  attempts: LiveAttemptSummary[];
  groups: GroupDetail[];
  /** The applied ones, each with the position at which it was. */
  projects: (Project & { position: number })[];
  /** For work that has preempted other work, and is not placed yet. */
  keptRooms: KeptRoom[];
  nodeTypes: string[];
  deviceClasses: string[];
  claims: string[];
  tokens: string[];
}

export function reportState(cluster: Cluster): StateReport {
  return {
    position: cluster.position,
    timeline: cluster.timeline,
    rules: cluster.rules,
    nodes: [...cluster.nodes.values()].map((node) => summarizeNode(cluster, node)),
    jobs: [...cluster.jobs.values()].map(summarizeJob),
    attempts: [...cluster.attempts.values()].map(summarizeAttempt),
    groups: [...cluster.groups.values()].map(describeGroup),
    projects: [...cluster.shares.projects.values()],
    keptRooms: [...cluster.preemptions.values()].flatMap(({ rooms }) => rooms),
    nodeTypes: [...cluster.nodeTypes.keys()],
    deviceClasses: [...cluster.deviceClasses.keys()],
    claims: [...cluster.claims.keys()],
    tokens: [...cluster.tokens.byName.keys()],
  };
}

export interface Holder {
  kind: 'attempt' | 'bundle';
  owner: string;
  project: string;
  job?: string;
  task?: number;
  attempt?: string;
  group?: string;
  bundle?: number;
  resources: Resources;
  devices: DeviceGrant[];
  /** It holds nothing any more, and is storing its output or results. */
  released?: true;
  /** It is on its way out, to make room for other work. */
  preempted?: true;
}

/** Every bundle and attempt on the node, or those that hold some of one of its GPUs. */
export function holdersOf(node: Node, gpuIndex?: number): Holder[] {
  const bundles = [...node.bundles].map(({ group, index: bundle, demand, devices = [] }): Holder => {
    const { owner, project, name } = group;
    return { kind: 'bundle', owner, project, group: name, bundle, resources: resourcesOf(demand), devices };
  });
  const attempts = [...node.attempts]
    .filter(({ queuedAhead }) => !queuedAhead)
    .map(({ job: { owner }, placed, released, preempted }): Holder => {
      const { project, job, task, attempt, group, bundle, resources, devices = [] } = placed;
      const held = released
        ? { resources: nothingUsed(), devices: [], released: true as const }
        : { resources, devices, preempted: preempted && (true as const) };
      return { kind: 'attempt', owner, project, job, task, attempt, group, bundle, ...held };
    });
  return [...bundles, ...attempts].filter(
    ({ devices }) => gpuIndex === undefined || devices.some((grant) => grant.gpuIndex === gpuIndex),
  );
}
