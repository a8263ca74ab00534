import { NODE_TYPE_LABEL } from '#contracts';
import type { Cluster } from '../cluster/index.js';
import { allocate, deviceProblem } from '../devices/allocator/index.js';
import type { DeviceState } from '../devices/index.js';
import type { DeviceChooser, NodeInfo } from '../fit/index.js';
import { slicesOfType, slicesOn } from './planned-slices.js';

/** About 50 ms: all that one kill for memory may cost gcs in searching. */
const SEARCH_STEPS = 50_000;

/**
 * For memory escalation: whether a node, or one that a node type could add, could serve claims if nothing ran.
 * Once its steps are spent it says yes, since a task must not be failed on a guess.
 */
export function unusedDevices({ devices, deviceClasses, nodes, nodeTypes }: Cluster): DeviceChooser {
  const present = devices.unused();
  const planned = devices.unusedShared();
  const devicesOf = ({ name, labels }: NodeInfo): DeviceState => {
    const type = nodes.has(name) ? undefined : nodeTypes.get(labels[NODE_TYPE_LABEL] ?? '');
    if (type && !planned.source(name)) planned.publish(name, slicesOn(name, slicesOfType(type)), 1);
    return type ? planned : present;
  };
  const budget = { stepsLeft: SEARCH_STEPS };
  /** The nodes that refused with nothing taken, and so always will. */
  const refusing = new Set<string>();
  let taken = 0;
  return {
    choose(node, demand, preferGpus) {
      if (refusing.has(node.name)) return 'devices';
      if (budget.stepsLeft < 0) return [];
      const problem = deviceProblem(devicesOf(node), deviceClasses, node, demand, {
        preferGpus,
        within: node.within,
      });
      const allocation = allocate(problem, { budget });
      if (allocation.verdict === 'allocated') return allocation.grants;
      if (allocation.verdict === 'stopped') return [];
      if (taken === 0 && !node.within) refusing.add(node.name);
      return 'devices';
    },
    take(grants) {
      taken++;
      for (const state of [present, planned]) state.take(grants);
    },
    release(grants) {
      taken--;
      for (const state of [present, planned]) state.release(grants);
    },
  };
}
