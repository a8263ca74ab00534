import { GPU_CLASS, type DeviceClaim, type DeviceClass, type NodeType, type Rules } from '#contracts';
import { DeviceBooks } from '../devices/index.js';
import type { Group } from './groups/group.js';
import type { Attempt } from './jobs/attempt.js';
import { Backlog } from './jobs/backlog.js';
import type { Job } from './jobs/job.js';
import type { Node } from './nodes/node.js';
import { DEFAULT_RULES } from './rules.js';
import { Tokens } from './tokens/tokens.js';

/**
 * The fold of the ledger: what is live at `position`. Only `evolve` changes it, in place.
 * Jobs, attempts and groups iterate oldest first, and leave when they end.
 */
export interface Cluster {
  position: number;
  timeline: string;
  rules: Rules;
  readonly nodes: Map<string, Node>;
  readonly jobs: Map<string, Job>;
  readonly attempts: Map<string, Attempt>;
  readonly groups: Map<string, Group>;

  readonly devices: DeviceBooks;
  readonly deviceClasses: Map<string, DeviceClass>;
  /** By `claimKey`. */
  readonly claims: Map<string, DeviceClaim>;
  readonly nodeTypes: Map<string, NodeType>;
  readonly tokens: Tokens;

  readonly backlog: Backlog;
  /** Living nodes whose drain has a deadline. */
  readonly expiring: Set<Node>;
  /** Attempts that wait to be cleared. */
  readonly admitting: Set<Attempt>;
  /** The most recently retired nodes, oldest first. Earlier ones are forgotten. */
  readonly retired: Set<Node>;
}

export function emptyCluster(): Cluster {
  return {
    position: 0,
    timeline: '',
    rules: DEFAULT_RULES,
    nodes: new Map(),
    jobs: new Map(),
    attempts: new Map(),
    groups: new Map(),
    devices: new DeviceBooks(),
    deviceClasses: new Map([[GPU_CLASS.metadata.name, GPU_CLASS]]),
    claims: new Map(),
    nodeTypes: new Map(),
    tokens: new Tokens(),
    backlog: new Backlog(),
    expiring: new Set(),
    admitting: new Set(),
    retired: new Set(),
  };
}

/** For names that an event or another entity vouches for. */
export function existing<T>(entities: ReadonlyMap<string, T>, name: string): T {
  const entity = entities.get(name);
  if (entity === undefined) throw new Error(`the ledger refers to ${name}, which does not exist`);
  return entity;
}
