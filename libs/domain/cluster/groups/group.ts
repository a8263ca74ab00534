import type { Demand, DeviceGrant, GroupState, Resources, Strategy } from '#contracts';
import { nothingUsed } from '../amounts.js';
import type { Attempt } from '../jobs/attempt.js';
import { weightOf } from '../jobs/backlog.js';
import type { Job } from '../jobs/job.js';
import type { Node } from '../nodes/node.js';

export interface Bundle {
  readonly group: Group;
  readonly index: number;
  readonly demand: Demand;
  node: Node | undefined;
  devices: DeviceGrant[] | undefined;
  /** By its attempts. */
  readonly used: Resources;
  readonly attempts: Set<Attempt>;
}

/** What a snapshot stores of a group, beside its bundles. */
export interface GroupFacts {
  readonly name: string;
  /** A name can be used again once its group is removed; an id never is. */
  readonly id: string;
  readonly project: string;
  readonly owner: string;
  readonly strategy: Strategy;
  readonly priority: number;
  /** Of its `group.created`: its age. */
  readonly position: number;
  readonly createdAtMs: number;
  state: Exclude<GroupState, 'REMOVED'>;
  /** While rescheduling: from when it may have to give way to an older group. */
  yieldAtMs?: number;
}

export interface Group extends GroupFacts {
  readonly weightBytes: number;
  readonly bundles: Bundle[];
  /** Unfinished jobs that run inside it. */
  readonly jobs: Set<Job>;
}

export function newGroup(facts: GroupFacts, demands: Demand[]): Group {
  const group: Group = {
    weightBytes: weightOf(demands, demands.length),
    ...facts,
    bundles: [],
    jobs: new Set(),
  };
  for (const [index, demand] of demands.entries()) {
    group.bundles.push({
      group,
      index,
      demand,
      node: undefined,
      devices: undefined,
      used: nothingUsed(),
      attempts: new Set(),
    });
  }
  return group;
}

export function bundleAt(group: Group, index: number): Bundle {
  const bundle = group.bundles[index];
  if (!bundle) throw new Error(`group ${group.name} has no bundle ${index}`);
  return bundle;
}

/** The devices that attempts hold inside the bundle. */
export function devicesInUse(bundle: Bundle): DeviceGrant[] {
  return [...bundle.attempts].flatMap(({ placed }) => placed.devices ?? []);
}
