import { FloorTrial } from '../nodes/floor-trial.js';
import { seatAll } from '../nodes/seat-all.js';
import type { Lane, Work } from '../queue/work.js';
import { undoAll } from '../solver/trial.js';
import type { Batch } from './batch.js';
import type { Chooser } from './device-desk.js';
import { bundlesOf, GroupTrial } from './group-trial.js';
import type { Scene } from './scene.js';

/** What it costs to ask again about a node whose device search has no answer. */
const UNSETTLED_STEPS = 50;

export function floorTrial({ fleet, holds }: Scene, work: Work, devices: Chooser): FloorTrial {
  const { purpose, distinct } = work.lane.ask;
  const { unheld, byAll } = holds.against(work);
  const floor = fleet.floor({ purpose, unheld: byAll ? unheld : undefined });
  return new FloorTrial(floor, { purpose, demands: distinct, devices, unheld });
}

function groupTrial({ cluster, fleet, desk }: Scene, batch: Batch, lane: Lane): GroupTrial {
  const trial =
    batch.groupTrials.get(lane) ??
    new GroupTrial(bundlesOf(cluster, lane.ask), fleet.vacancies, batch.bundles, desk.chooser(lane));
  batch.groupTrials.set(lane, trial);
  trial.steps = 0;
  return trial;
}

/** Tries once to add the work's next proposal to the batch. Only `no-room` means that its lane must wait. */
export function seatWork(scene: Scene, batch: Batch, work: Work): 'added' | 'later' | 'no-room' {
  const { lane } = work;
  const inGroup = lane.ask.group === undefined ? undefined : groupTrial(scene, batch, lane);
  const chooser = inGroup?.chooser ?? scene.desk.chooser(lane);
  const trial = inGroup ?? floorTrial(scene, work, chooser);
  scene.desk.solver.begin(lane.ask.key);
  const spots = seatAll(trial, lane.ask);
  batch.steps += trial.steps + chooser.unsettled * UNSETTLED_STEPS;
  scene.desk.solver.tried(lane.ask.key, typeof spots !== 'string');
  if (typeof spots === 'string') {
    lane.obstacle = chooser.unsure ? 'devices-unknown' : spots === 'gave-up' ? spots : undefined;
    return 'no-room';
  }
  const outcome = batch.offer(work, spots);
  lane.obstacle = outcome === 'too-large' ? outcome : undefined;
  if (outcome !== 'added') {
    undoAll(trial, spots.length);
    return outcome === 'later' ? outcome : 'no-room';
  }
  for (const vacancy of trial.changed.values()) scene.fleet.overlay(vacancy);
  if (inGroup) inGroup.keep();
  else for (const { devices = [] } of spots) batch.grants.push(...devices);
  return outcome;
}
