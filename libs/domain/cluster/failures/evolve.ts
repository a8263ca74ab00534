import type { Quarantine, QuarantineScope } from '#contracts';
import { existing, type Cluster } from '../cluster.js';
import { timeOf, type EvolversOf, type FailureEvent } from '../evolver.js';
import { isBackoffOver, NO_STREAK, quarantineOf, setQuarantines, setStreak, trackDelays } from './record.js';

function replace(
  cluster: Cluster,
  scope: QuarantineScope & { node: string },
  next: (before: Quarantine | undefined) => Quarantine[],
): void {
  const node = existing(cluster.nodes, scope.node);
  const before = quarantineOf(node, scope);
  setQuarantines(cluster, node, [...node.quarantines.filter((it) => it !== before), ...next(before)]);
}

export const failureEvolvers: EvolversOf<FailureEvent> = {
  'node.quarantined'(cluster, { data }) {
    const { node, ...quarantine } = data;
    replace(cluster, data, () => [quarantine]);
  },
  'node.probation': (cluster, { data }) =>
    replace(cluster, data, (before) =>
      before ? [{ ...before, untilMs: data.untilMs, probation: true }] : [],
    ),
  'node.unquarantined'(cluster, { data }) {
    replace(cluster, data, () => []);
    cluster.strikes.clear(data.node, data.owner);
  },

  'job.excluded'(cluster, { data: { job: id, node, reason, untilMs } }) {
    const job = existing(cluster.jobs, id);
    const { failures, exclusions } = job.streaks?.get(node) ?? NO_STREAK;
    setStreak(job, node, { failures, exclusions: exclusions + 1, exclusion: { reason, untilMs } });
    cluster.delayed.add(job);
  },
  'job.unexcluded'(cluster, { data: { job: id, node } }) {
    const job = existing(cluster.jobs, id);
    const { failures, exclusions } = job.streaks?.get(node) ?? NO_STREAK;
    setStreak(job, node, { failures, exclusions });
    trackDelays(cluster, job);
  },
  'job.retrying'(cluster, event) {
    const job = existing(cluster.jobs, event.data.job);
    job.tasks.endBackoffs((notBeforeMs) => isBackoffOver(cluster, notBeforeMs, timeOf(event)));
    trackDelays(cluster, job);
  },
};
