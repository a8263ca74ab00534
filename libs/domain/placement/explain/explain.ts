import type { WaitExplanation, WaitingWork } from '#contracts';
import type { Scene } from '../planner/scene.js';
import { compareWork } from '../queue/work.js';
import { explainInGroup } from './in-group.js';
import { explainOnNodes } from './on-nodes.js';

/** Why a job or group is not placed, from the same filters that would place it. */
export function explain(scene: Scene, { kind, name }: Omit<WaitingWork, 'position'>): WaitExplanation {
  const { cluster, fleet, waiting } = scene;
  fleet.refresh();
  waiting.refresh();
  const owner = kind === 'job' ? cluster.jobs.get(name) : cluster.groups.get(name);
  const accounts = [...(owner ? waiting.of(owner) : [])]
    .sort(compareWork)
    .map((work) =>
      work.lane.ask.group === undefined ? explainOnNodes(scene, work) : explainInGroup(scene, work),
    );
  // Tasks whose memory was raised wait apart from the rest; the worst news is the most useful.
  const worst =
    accounts.find((it) => it.prospect === 'never') ?? accounts.find((it) => it.prospect === 'wait');
  return (
    worst ??
    accounts[0] ?? { prospect: 'fits', summary: 'nothing of it is waiting', details: [], timedOut: false }
  );
}
