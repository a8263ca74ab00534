import type { GroupDetail, JobSummary, LiveAttemptSummary, NodeSummary } from '#contracts';
import {
  describeGroup,
  summarizeAttempt,
  summarizeJob,
  summarizeNode,
  type Cluster,
} from '../cluster/index.js';

export interface StateReport {
  position: number;
  timeline: string;
  nodes: NodeSummary[];
  /** Unfinished ones. */
  jobs: JobSummary[];
  attempts: LiveAttemptSummary[];
  groups: GroupDetail[];
  nodeTypes: string[];
  deviceClasses: string[];
  claims: string[];
  tokens: string[];
}

export function reportState(cluster: Cluster): StateReport {
  return {
    position: cluster.position,
    timeline: cluster.timeline,
    nodes: [...cluster.nodes.values()].map((node) => summarizeNode(cluster, node)),
    jobs: [...cluster.jobs.values()].map(summarizeJob),
    attempts: [...cluster.attempts.values()].map(summarizeAttempt),
    groups: [...cluster.groups.values()].map(describeGroup),
    nodeTypes: [...cluster.nodeTypes.keys()],
    deviceClasses: [...cluster.deviceClasses.keys()],
    claims: [...cluster.claims.keys()],
    tokens: [...cluster.tokens.byName.keys()],
  };
}
