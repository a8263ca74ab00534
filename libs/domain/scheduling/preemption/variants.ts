// Which guarantee and which limits work is under depends on the GPUs that it gets, so each case is searched on its own.
import {
  amountIn,
  type Amounts,
  amountsOfPlaced,
  emptyNodeInfoOf,
  excessOf,
  guarantorOf,
  type Line,
  modelOf,
  needOfPending,
  pathOf,
  resourceOfModel,
} from '../../cluster/index.js';
import { matchesGpu } from '../../devices/index.js';
import { type NodeInfo, nodeList, NodeTransaction, placeAll, WHOLE_GPU_MILLIS } from '../../fit/index.js';
import { searchOnCleared } from '../nodes/cleared.js';
import { type Entry, hasClaims } from '../queue/entry.js';
import type { SchedulerState } from '../state.js';

/** GPU models on which the work has the same guarantee and is under the same limit. */
export interface Variant {
  /** Absent if any will do. */
  readonly models: ReadonlySet<string> | undefined;
  readonly need: Amounts;
}

function resourcesNamedOver({ subqueue }: Entry): string[] {
  return pathOf(subqueue.account).flatMap(({ guarantee, limit }) => [...guarantee.keys(), ...limit.keys()]);
}

/** Claims do not say whether they ask for GPUs. Where that matters, they are served on empty nodes to find out. */
export function likelyNeedOf(entry: Entry, review: { state: SchedulerState; steps: number }): Amounts {
  const { pending, requestClass } = entry;
  const { request, distinct } = requestClass;
  const { cluster } = review.state;
  if (!hasClaims(requestClass) || !resourcesNamedOver(entry).some((it) => it === 'gpu' || modelOf(it)))
    return needOfPending(pending);
  const unused = cluster.devices.unused();
  const emptied = function* (): Generator<NodeInfo> {
    for (const node of cluster.nodes.values()) if (node.life === 'alive') yield emptyNodeInfoOf(unused, node);
  };
  const devices = searchOnCleared(cluster, requestClass);
  const transaction = new NodeTransaction(nodeList(emptied()), distinct, {
    purpose: request.purpose,
    devices,
  });
  const placements = placeAll(transaction, request);
  review.steps += 10 * transaction.steps;
  return typeof placements === 'string' ? needOfPending(pending) : amountsOfPlaced(request, placements);
}

/** Most work has one. Work that takes several models has more where a guarantee or a limit tells them apart. */
export function variantsOf(entry: Entry, { cluster, assumed }: Line, need: Amounts): Variant[] {
  const {
    subqueue: { account },
    requestClass,
  } = entry;
  const any = { models: undefined, need };
  const gpuMillis = amountIn(need, 'gpu');
  if (gpuMillis === 0 || [...need.keys()].some(modelOf) || !resourcesNamedOver(entry).some(modelOf))
    return [any];
  const variants = new Map<string, { models: Set<string>; need: Amounts }>();
  for (const model of [...cluster.shares.capacity.keys()].flatMap((resource) => modelOf(resource) ?? [])) {
    if (!requestClass.distinct.some(({ gpu }) => gpu && matchesGpu({ model }, { models: gpu.models })))
      continue;
    const ofModel = new Map([[resourceOfModel(model), gpuMillis]]);
    const whole = new Map([...need, ...ofModel]);
    const key = `${guarantorOf(account, whole, assumed)?.name} ${excessOf(account, ofModel, assumed, 'after-victims')?.resource}`;
    const variant = variants.get(key) ?? { models: new Set<string>(), need: whole };
    variants.set(key, variant);
    variant.models.add(model);
  }
  // It may need GPUs of several variants.
  return variants.size > 1 && gpuMillis > WHOLE_GPU_MILLIS
    ? [...variants.values(), any]
    : [...variants.values()];
}
