/** A change to one built module, made as it is loaded. */
interface Change {
  module: string;
  find: string;
  put: string;
}

export type Plant = Change[];

/** Faults that the simulation must catch. The product has no switch for any of them. */
export const PLANTS: Record<string, Plant> = {
  'no-drain-recheck': [
    {
      module: 'libs/domain/cluster/queue/placement.js',
      find: 'nodeInfoOf(this.cluster.devices, node)',
      put: 'nodeInfoOf(this.cluster.devices, { ...node, drain: undefined })',
    },
  ],
  'rescheduling-not-stored': [
    {
      module: 'libs/domain/cluster/snapshot.js',
      find: 'valuesOf(group, FIELDS.group)',
      put: "valuesOf({ ...group, state: group.state.replace('RESCHEDULING', 'CREATED') }, FIELDS.group)",
    },
  ],
  'pause-never-lifted': [
    {
      module: 'libs/domain/admission/pause.js',
      find: 'if (!lifted)',
      put: 'if (!lifted || view.holding === 0)',
    },
  ],
  'reply-before-commit': [
    {
      module: 'apps/gcs/core/ledger/writer.js',
      find: 'await this.append(commit);',
      put: 'for (const [decision, reply] of commit.answers) decision.answer(reply); await this.append(commit);',
    },
  ],
  'device-not-awaited': [
    {
      module: 'apps/worker/core/attempt.js',
      find: 'this.context.devicesBusy()',
      put: 'false',
    },
  ],
  'no-project-recheck': [
    { module: 'libs/domain/cluster/queue/placement.js', find: 'project: owner.project };', put: '};' },
  ],
  'digest-replaced': [
    { module: 'libs/domain/cluster/jobs/images.js', find: '&& image.digest === undefined', put: '' },
  ],
  'pull-not-awaited': [{ module: 'apps/worker/core/attempt.js', find: '!this.image?.isReady', put: 'false' }],
  'no-keeper-lease': [
    {
      module: 'apps/worker/core/attempt.js',
      find: 'leases.confirmedAtMs + entry.leaseMs',
      put: 'undefined',
    },
  ],
  // The auditor would catch this before any task could.
  'lease-not-awaited': [
    {
      module: 'libs/domain/cluster/jobs/leases.js',
      find: 'Math.ceil(leaseMs * (1 + DRIFT)) + MARGIN_MS',
      put: '0',
    },
    { module: 'libs/domain/audit/overlap.js', find: '!this.isOver(lease, ended, time)', put: 'false' },
  ],
  'stale-renewal': [
    {
      module: 'apps/worker-gateway/core/node-connection.js',
      find: 'sentAtMs - staleMs',
      put: 'sentAtMs',
    },
  ],
  'known-by-journal': [
    { module: 'apps/worker/core/worker.js', find: 'lock: settings.lock', put: 'lock: undefined' },
  ],
  'delayed-hello-believed': [
    { module: 'libs/domain/cluster/nodes/register.js', find: '|| node.attempts.size > 0', put: '' },
  ],
  'broken-node-not-left': [
    {
      module: 'libs/domain/cluster/jobs/verdict.js',
      find: 'mayStartElsewhere(context, job, ending)',
      put: 'false',
    },
  ],
  'end-before-upload': [
    {
      module: 'apps/worker/core/delivery.js',
      find: 'this.uploader.isPending(this.entry.attempt)',
      put: 'false',
    },
    {
      module: 'apps/worker/core/delivery.js',
      find: 'this.uploader.poll(this.entry.attempt);',
      put: 'this.finishIfStored();',
    },
  ],
  'results-forgotten': [
    { module: 'libs/domain/cluster/jobs/delivery.js', find: '?? earlier?.stored', put: '' },
  ],
  'parent-not-awaited': [
    { module: 'libs/domain/cluster/jobs/dependencies.js', find: 'of afterEach ?? []', put: 'of []' },
  ],
  'no-limit-recheck': [
    { module: 'libs/domain/cluster/queue/recheck.js', find: 'isLimited(owner.account)', put: 'false' },
  ],
  'kept-room-given-away': [
    { module: 'libs/domain/cluster/node-info.js', find: 'node.kept.size === 0', put: 'true' },
  ],
  'queue-not-awaited': [
    { module: 'apps/worker/core/task-queues.js', find: 'return room > 0', put: 'return room >= 0' },
  ],
  // Any work may preempt any that is preemptible, at any time. The auditor would catch the first turn.
  'preemption-cycle': [
    {
      module: 'libs/domain/cluster/preemption/rules.js',
      find: '|| wasPreempted(pending.owner, task))',
      put: ") return undefined; return 'share'; if (false)",
    },
    { module: 'libs/domain/audit/preemptions.js', find: 'if (objection)', put: 'if (false)' },
  ],
  // The fence is a condition of the appending statement, so it is the store that loses it.
  'no-fence': [
    {
      module: 'tools/simulation/world/tables.js',
      find: '!this.holds(fence)',
      put: 'false',
    },
  ],
};
