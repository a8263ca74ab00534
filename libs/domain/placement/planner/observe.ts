import type { LedgerEvent } from '#contracts';
import { evolve, timeOf } from '../../cluster/index.js';
import { hasClaims } from '../queue/ask.js';
import type { Scene } from './scene.js';

/** Whether the event gives up a device, or changes which ones there are, beyond one node. */
type Reach = 'everywhere' | undefined;

function slicesChanged({ cluster, fleet, desk }: Scene): void {
  desk.catalogChanged();
  for (const node of cluster.nodes.keys()) fleet.touch(node);
}

function classesChanged({ desk }: Scene): Reach {
  desk.catalogChanged();
  desk.solver.changed();
  return 'everywhere';
}

/** Before `evolve`, while the bundles that the event releases still have their nodes. */
function releaseBundles({ cluster, fleet, waiting, desk }: Scene, event: LedgerEvent, name: string): Reach {
  const group = cluster.groups.get(name);
  if (!group) return undefined;
  waiting.groupChanged(group, timeOf(event));
  for (const { node } of group.bundles) if (node) fleet.free(node.name);
  return group.bundles.some(({ devices }) => devices) && desk.hasShared ? 'everywhere' : undefined;
}

function noteJob({ cluster, fleet, waiting }: Scene, event: LedgerEvent, id: string): void {
  const job = cluster.jobs.get(id);
  if (!job) return;
  switch (event.type) {
    case 'job.submitted':
      fleet.rankings.learn(job.spec.demand, job.spec.tasks);
      return waiting.submitted(job, job.submittedAtMs);
    case 'job.cancelling':
      return waiting.drop(job, 'cancelled');
    case 'attempt.placed':
      return waiting.placed(job, event.data.task, timeOf(event));
    case 'attempt.ended':
      if (job.requeued.has(event.data.task)) waiting.requeued(job, event.data.task, timeOf(event));
      return;
    case 'gang.settled':
      return waiting.submitted(job, timeOf(event));
  }
}

function note(scene: Scene, event: LedgerEvent): Reach {
  const { cluster, fleet, queue, waiting, desk, views } = scene;
  switch (event.type) {
    case 'attempt.admitted':
    case 'attempt.cleared':
    case 'attempt.started':
    case 'attempt.stopping':
      return undefined;
    case 'attempt.ended':
      fleet.free(event.data.node);
      noteJob(scene, event, event.data.job);
      return event.data.devices && desk.hasShared ? 'everywhere' : undefined;
    case 'group.created':
    case 'group.placed':
    case 'bundle.placed': {
      const group = cluster.groups.get(event.data.group);
      if (group) waiting.groupChanged(group, timeOf(event));
      if (event.type === 'group.created')
        for (const demand of event.data.bundles) fleet.rankings.learn(demand, 1);
      queue.wakeGroup(event.data.group);
      break;
    }
    case 'node.retired':
      views.delete(event.data.node);
      break;
    case 'slice.applied':
      return void slicesChanged(scene);
    case 'deviceclass.applied':
      return classesChanged(scene);
    case 'object.deleted':
      if (event.data.kind === 'ResourceSlice') slicesChanged(scene);
      return event.data.kind === 'DeviceClass' ? classesChanged(scene) : undefined;
  }
  if ('node' in event.data) fleet.touch(event.data.node);
  if ('job' in event.data) noteJob(scene, event, event.data.job);
  return undefined;
}

/** Folds the events into the cluster, and notes what each one changes for the planner. */
export function observe(scene: Scene, events: readonly LedgerEvent[]): void {
  let everywhere = false;
  for (const event of events) {
    if (
      event.type === 'group.rescheduling' ||
      event.type === 'group.yielded' ||
      event.type === 'group.removed'
    )
      if (releaseBundles(scene, event, event.data.group)) everywhere = true;
    const ending = event.type === 'job.ended' && scene.cluster.jobs.get(event.data.job);
    if (ending) scene.waiting.drop(ending, 'cancelled');
    evolve(scene.cluster, event);
    if (note(scene, event)) everywhere = true;
  }
  if (everywhere) wakeDeviceWork(scene);
}

export function wakeDeviceWork({ queue }: Scene): void {
  for (const lane of queue.lanes.values())
    if (hasClaims(lane.ask) || lane.ask.distinct.some(({ gpu }) => gpu)) queue.wake(lane);
}
