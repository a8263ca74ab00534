// How much memory a task gets after a kill for memory. More than any node could give would make it wait for ever.
import { NODE_TYPE_LABEL } from '#contracts';
import type { NodeInfo } from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import type { Context } from '../decision.js';
import type { Job } from '../entities.js';
import { nodeInfoOfType } from '../node-info.js';
import { emptied, limitedTo, placerOnEmpty } from './on-empty-nodes.js';

/** The first reservation of a task that had none. */
const FIRST_RUNG_BYTES = 128 * 2 ** 20;

/** The next rung of the ladder, or else double. Rungs under the peak are skipped. */
function nextRung(ladderBytes: readonly number[], reservedBytes: number, peakBytes: number): number {
  let next = reservedBytes;
  do next = ladderBytes.find((rung) => rung > next) ?? (next * 2 || FIRST_RUNG_BYTES);
  while (next < peakBytes);
  return next;
}

/** The living nodes as if empty, and then as many more as the node types allow and the job could use. */
function* possibleNodes(cluster: Cluster, members: number, leastBytes: number): Generator<NodeInfo> {
  const unused = cluster.devices.unused();
  const byType = new Map<string | undefined, { living: number; usableBytes: number | undefined }>();
  for (const node of cluster.nodes.values()) {
    if (node.life !== 'alive') continue;
    const type = node.labels[NODE_TYPE_LABEL];
    byType.set(type, { living: (byType.get(type)?.living ?? 0) + 1, usableBytes: node.offer.usableBytes });
    if (node.offer.resources.memoryBytes >= leastBytes) yield emptied(unused, node);
  }
  for (const type of cluster.nodeTypes.values()) {
    const { living = 0, usableBytes } = byType.get(type.name) ?? {};
    for (let copy = 0; copy < Math.min(members, type.max - living); copy++)
      yield limitedTo(usableBytes, nodeInfoOfType(type, `${type.name}/${copy}`));
  }
}

/**
 * The reservation to try next: the next rung, or the most below it with which the task, or all of its gang,
 * could still be placed if nothing else ran. Undefined when that is no more than it had.
 */
export function escalate(context: Context, job: Job, task: number, peakBytes: number): number | undefined {
  const { cluster } = context;
  const demand = job.tasks.demandOf(task);
  const rungBytes = nextRung(cluster.rules.memoryLadderBytes, demand.memoryBytes, peakBytes);
  let [low, high] = [demand.memoryBytes + 1, Math.min(rungBytes, job.spec.maxMemoryBytes ?? Infinity)];
  if (low > high) return undefined;

  const nodes = possibleNodes(cluster, job.spec.gang ? job.spec.tasks : 1, low);
  const places = placerOnEmpty(context, job, { ...demand, memoryBytes: low }, nodes);
  const fits = (memoryBytes: number): boolean => places({ ...demand, memoryBytes });
  if (fits(high)) return high;
  if (!fits(low)) return undefined;
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (fits(middle)) low = middle;
    else high = middle;
  }
  return low;
}
