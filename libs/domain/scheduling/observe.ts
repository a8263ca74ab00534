import type { LedgerEvent } from '#contracts';
import { evolve, gatesLiftedBy, type Group, type Job, type Preemption, timeOf } from '../cluster/index.js';
import type { SchedulerState } from './state.js';

/** The job or group that the event is about, while it is live. */
function ownerOf({ cluster }: SchedulerState, { data }: LedgerEvent): Job | Group | undefined {
  if ('job' in data && data.job !== undefined) return cluster.jobs.get(data.job);
  return 'group' in data && data.group !== undefined ? cluster.groups.get(data.group) : undefined;
}

function noteServed(
  { queue }: SchedulerState,
  owner: Job | Group | undefined,
  task: number,
  atMs: number,
): void {
  const entry = owner && queue.entriesOf(owner).find(({ pending }) => pending.tasks?.has(task) ?? true);
  if (!entry) return;
  queue.served(entry, atMs);
  entry.refusals = 0;
}

function slicesChanged({ cluster, nodes, devices }: SchedulerState): void {
  devices.catalogChanged();
  for (const name of cluster.nodes.keys()) nodes.touch(name);
}

/** Limits may be lifted, and the order may be another. */
function termsChanged({ cluster, queue, reservations }: SchedulerState, atMs: number): void {
  for (const job of cluster.jobs.values()) queue.touch(job, atMs);
  for (const requestClass of queue.classes.values()) queue.wakeClass(requestClass);
  reservations.reviewAfter(atMs);
}

function changesTerms({ type, data }: LedgerEvent): boolean {
  return (
    type === 'project.applied' ||
    type === 'rules.changed' ||
    (type === 'object.deleted' && data.kind === 'Project')
  );
}

/** Gives whether a shared device is among what is freed. */
function freeKeptRooms({ cluster, nodes }: SchedulerState, preemptions: Iterable<Preemption> = []): boolean {
  const all = [...preemptions];
  for (const { owner, rooms } of all) {
    nodes.relieve(owner.account);
    for (const { node } of rooms) nodes.free(node);
  }
  return all.length > 0 && cluster.devices.hasShared;
}

/** Notes what the event is about to change. Gives whether work for devices may then fit on nodes that it leaves alone. */
function note(state: SchedulerState, event: LedgerEvent, owner: Job | Group | undefined): boolean {
  const { cluster, nodes, devices } = state;
  switch (event.type) {
    case 'job.submitted':
      nodes.learn(event.data.spec.demand, event.data.spec.tasks);
      return false;
    case 'job.ended':
      return freeKeptRooms(state, owner?.preemptions);
    case 'preemption.reserved':
      nodes.touch(event.data.node);
      noteServed(state, owner, event.data.task ?? 0, timeOf(event));
      return false;
    case 'preemption.dropped': {
      const preemption = cluster.preemptions.get(event.data.preemption);
      return freeKeptRooms(state, preemption && [preemption]);
    }
    case 'attempt.preempted':
      nodes.touch(event.data.node);
      return false;
    case 'job.updated':
      if (event.data.timeoutMs !== undefined) state.reservations.reviewAfter(timeOf(event));
      if (event.data.demand)
        nodes.learn(event.data.demand, cluster.jobs.get(event.data.job)?.tasks.waitingCount ?? 1);
      return false;
    case 'attempt.placed':
      nodes.touch(event.data.node);
      if (!event.data.preemption) noteServed(state, owner, event.data.task, timeOf(event));
      return false;
    case 'attempt.released':
    case 'attempt.ended': {
      const attempt = cluster.attempts.get(event.data.attempt);
      if (attempt?.queuedAhead || event.data.successor !== undefined) {
        nodes.touch(event.data.node);
        return false;
      }
      nodes.free(event.data.node);
      if (attempt && !attempt.released) nodes.relieve(attempt.job.account);
      return !!attempt?.placed.devices && !attempt.released && cluster.devices.hasShared;
    }
    case 'group.created':
      for (const demand of event.data.bundles) nodes.learn(demand, 1);
      return false;
    case 'bundle.placed':
      nodes.touch(event.data.node);
      return false;
    case 'group.placed':
      noteServed(state, owner, 0, timeOf(event));
      return false;
    case 'group.rescheduling':
    case 'group.yielded':
    case 'group.preempted':
    case 'group.removed': {
      const bundles = cluster.groups.get(event.data.group)?.bundles ?? [];
      for (const { node } of bundles) if (node) nodes.free(node.name);
      if (owner) nodes.relieve(owner.account);
      return (
        freeKeptRooms(state, owner?.preemptions) ||
        (bundles.some((bundle) => bundle.devices) && cluster.devices.hasShared)
      );
    }
    case 'node.retired':
      nodes.views.delete(event.data.node);
      nodes.touch(event.data.node);
      return false;
    case 'node.quarantined':
    case 'node.probation':
    case 'node.unquarantined':
      nodes.free(event.data.node);
      for (const work of event.data.owner === undefined
        ? []
        : [...cluster.jobs.values(), ...cluster.groups.values()])
        if (work.owner === event.data.owner) state.queue.touch(work, timeOf(event));
      return false;
    case 'slice.applied':
      slicesChanged(state);
      return false;
    case 'deviceclass.applied':
    case 'object.deleted': {
      const kind = event.type === 'object.deleted' ? event.data.kind : 'DeviceClass';
      if (kind === 'ResourceSlice') slicesChanged(state);
      if (kind !== 'DeviceClass') return false;
      devices.catalogChanged();
      devices.solver.changed();
      return true;
    }
    default:
      // Whatever else happens to a node may make it pass a filter.
      if (!owner && 'node' in event.data) nodes.free(event.data.node);
      return false;
  }
}

/** These change neither what waits nor what is free, and are half of a busy ledger. */
const UNEVENTFUL = new Set([
  'attempt.admitted',
  'attempt.cleared',
  'attempt.pulling',
  'attempt.started',
  'attempt.stopping',
  'attempt.signalled',
  'attempt.lost',
  'attempt.found',
  'tunnel.opened',
]);

/** Folds the events into the cluster, and marks what the planner must read again. */
export function observe(state: SchedulerState, events: readonly LedgerEvent[]): void {
  const { cluster, queue } = state;
  let devicesFreed = false;
  for (const event of events) {
    if (UNEVENTFUL.has(event.type)) {
      evolve(cluster, event);
      continue;
    }
    const before = ownerOf(state, event);
    if (note(state, event, before)) devicesFreed = true;
    evolve(cluster, event);
    const owner = before ?? ownerOf(state, event);
    if (owner) queue.touch(owner, timeOf(event));
    for (const gate of gatesLiftedBy(event)) queue.liftGate(gate);
  }
  if (devicesFreed) queue.wakeDeviceWork();
  const latest = events.findLast(changesTerms);
  if (latest) termsChanged(state, timeOf(latest));
}
