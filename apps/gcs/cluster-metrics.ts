import type { Metrics, Sample } from '#service';
import type { Counts, Gcs } from './core/index.js';

/** The label `resource`, with the field that holds it, and how many of that make a core, a byte or a GPU. */
export const RESOURCES = [
  ['cpu', 'cpuMillis', 1000],
  ['memory', 'memoryBytes', 1],
  ['gpu', 'gpuMillis', 1000],
] as const;

/** The state of the cluster, which only the leader has. None of it names a node, a project or a person. */
export function exportCluster(metrics: Metrics, core: Gcs): void {
  const counted = (name: string, help: string, labels: string[], read: (counts: Counts) => Sample[]): void =>
    metrics.gauges(name, help, labels, async () => (core.census ? read(await core.census.counts()) : []));
  const byResource = (part: 'used' | 'total') => {
    return ({ load }: Counts): Sample[] =>
      RESOURCES.map(([resource, field, unit]) => [{ resource }, load[field][part] / unit]);
  };

  counted('berth_nodes', 'Nodes that are not retired.', ['state', 'drained'], ({ nodes }) =>
    Object.entries(nodes).flatMap(([state, { drained, undrained }]): Sample[] => [
      [{ state, drained: 'true' }, drained],
      [{ state, drained: 'false' }, undrained],
    ]),
  );
  counted('berth_capacity', 'Cores, bytes and GPUs of the living nodes.', ['resource'], byResource('total'));
  counted('berth_allocated', 'What tasks and bundles hold of them.', ['resource'], byResource('used'));
  counted('berth_tasks', 'Tasks that run, and all that wait.', ['state'], ({ load }) => [
    [{ state: 'running' }, load.runningTasks],
    [{ state: 'waiting' }, load.waitingTasks],
  ]);
  counted('berth_queue_length', 'Tasks and bundles that wait only for room or for a limit.', [], (counts) => [
    [{}, counts.queued],
  ]);
  counted(
    'berth_queue_longest_wait_seconds',
    'The longest that a job or group has been in the queue while none of it runs.',
    [],
    (counts) => [[{}, counts.longestWaitMs / 1000]],
  );
  metrics.gauge(
    'berth_nodes_quarantined',
    'Nodes with a quarantine, for everyone or for one owner.',
    () => core.cluster?.quarantined.size ?? 0,
  );
  metrics.gauge(
    'berth_attempts_lost',
    'Attempts that may still run on dead nodes.',
    () => core.cluster?.lost.size ?? 0,
  );
  metrics.gauge(
    'berth_attempts_preempted',
    'Attempts that were preempted and still hold their room.',
    () => core.cluster?.victims.size ?? 0,
  );
}
