import {
  didYouMean,
  formatBytes,
  type Demand,
  type DemandRequest,
  type DeviceClaim,
  type Project,
} from '#contracts';
import { claimKey } from './cluster.js';
import { reject, type Context } from './decision.js';
import { ProjectTree } from './projects/tree.js';

export interface GroupOutline {
  project: string;
  bundles: readonly Demand[];
}

/** What a submission may refer to: what the cluster has, and what the same command is about to add. */
export class Definitions {
  readonly claims = new Map<string, DeviceClaim>();
  readonly groups = new Map<string, GroupOutline>();
  private readonly addedBytes = new Map<string, number>();
  private addedTotalBytes = 0;

  readonly tree: ProjectTree;

  constructor(
    private readonly context: Context,
    projects: readonly Project[] = [],
  ) {
    this.tree = new ProjectTree(context.cluster.shares.projects, projects);
  }

  group(name: string): GroupOutline | undefined {
    const group = this.context.cluster.groups.get(name);
    return group
      ? { project: group.project, bundles: group.bundles.map(({ demand }) => demand) }
      : this.groups.get(name);
  }

  /** The demand with each named claim copied in, so that changing a claim later changes no job. */
  resolve(project: string, { claims, ...demand }: DemandRequest): Demand {
    if (!claims) return demand;
    const resolved = claims.map((claim) =>
      typeof claim === 'string' ? { name: claim, devices: this.claim(project, claim) } : claim,
    );
    const twice = resolved.find(
      ({ name }, index) => resolved.findIndex((other) => other.name === name) < index,
    );
    return twice ? reject('invalid', `claims: ${twice.name} appears twice`) : { claims: resolved, ...demand };
  }

  /** Refuses work that the queue has no room for. */
  reserve(project: string, weightBytes: number): void {
    const { cluster } = this.context;
    const { rules } = cluster;
    const addedBytes = (this.addedBytes.get(project) ?? 0) + weightBytes;
    this.addedBytes.set(project, addedBytes);
    this.addedTotalBytes += weightBytes;
    if (addedBytes > rules.backlogBytes)
      reject(
        'too-large',
        `this would take more than the ${formatBytes(rules.backlogBytes)} that a project has for unfinished jobs and groups`,
      );
    if (cluster.backlog.bytesOf(project) + addedBytes > rules.backlogBytes) {
      reject(
        'busy',
        `project ${project} has ${formatBytes(rules.backlogBytes)} of unfinished jobs and groups; retry when some have ended, or use arrays`,
      );
    }
    if (cluster.backlog.totalBytes + this.addedTotalBytes > 2 * rules.backlogBytes)
      reject('busy', 'the queue is full; retry when some jobs have ended');
  }

  private claim(project: string, name: string): DeviceClaim {
    const key = claimKey(project, name);
    const claim = this.claims.get(key) ?? this.context.cluster.claims.get(key);
    if (claim) return claim;
    const prefix = claimKey(project, '');
    const known = [...this.context.cluster.claims.keys(), ...this.claims.keys()]
      .filter((it) => it.startsWith(prefix))
      .map((it) => it.slice(prefix.length));
    return reject(
      'unknown-claim',
      `claims: project ${project} has no claim named ${name}${didYouMean(name, known)}`,
    );
  }
}
