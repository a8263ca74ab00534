import type { Demand, WaitExplanation } from '#contracts';
import { type Cause, counted, tally } from '../nodes/causes.js';
import { type FitRules, fitOn } from '../nodes/fit.js';
import { seatAll } from '../nodes/seat-all.js';
import type { Vacancy } from '../nodes/vacancy.js';
import type { Scene } from '../planner/scene.js';
import { floorTrial } from '../planner/seat-work.js';
import type { Ask } from '../queue/ask.js';
import { isJob, nameOf, type Work } from '../queue/work.js';
import { undoAll } from '../solver/trial.js';
import { TOO_LARGE, workerNotes, workNotes } from './notes.js';

const MAX_KINDS = 8;

type Verdicts = (readonly [Vacancy, Cause | undefined])[];

function verdictsOn(nodes: readonly Vacancy[], ask: Ask, demand: Demand, rules: FitRules): Verdicts {
  const barred = new Set(ask.strategy === 'STRICT_SPREAD' ? ask.survivors : []);
  return nodes.map((vacancy) => {
    const spot = barred.has(vacancy.node) ? 'survivor' : fitOn(vacancy, demand, rules);
    return [vacancy, typeof spot === 'string' ? spot : undefined];
  });
}

/** The verdicts on the demand that the fewest nodes have room for, and a line that counts them. */
function survey(
  nodes: readonly Vacancy[],
  { of, lane: { ask } }: Work,
  rules: FitRules,
): { verdicts: Verdicts; counts: string } {
  const room = (verdicts: Verdicts): number => verdicts.filter(([, cause]) => !cause).length;
  const [scarcest] = ask.distinct
    .slice(0, MAX_KINDS)
    .map((demand) => ({ demand, verdicts: verdictsOn(nodes, ask, demand, rules) }))
    .sort((a, b) => room(a.verdicts) - room(b.verdicts));
  const verdicts = scarcest?.verdicts ?? [];
  const counts = tally(
    verdicts.map(([, cause]) => cause),
    'node',
  );
  if (isJob(of) || !scarcest || ask.distinct.length === 1) return { verdicts, counts };
  const bundle = of.bundles.filter(({ node }) => !node)[ask.demands.indexOf(scarcest.demand)];
  return { verdicts, counts: `for bundle ${bundle?.index}, ${counts}` };
}

function needOf({ demands: { length }, purpose, strategy }: Ask): string {
  if (length === 1) return '';
  const what = counted(length, purpose === 'task' ? 'task' : 'bundle');
  if (strategy === 'STRICT_SPREAD') return `needs ${length} distinct nodes; `;
  return strategy === 'STRICT_PACK' ? `needs one node for all ${what}; ` : `needs room for ${what} at once; `;
}

/** Whoever may ask about the work may see its own project, and perhaps no other. */
function holderAsToldTo(work: Work, holder: Work): string {
  if (holder === work) return 'it';
  return holder.of.project === work.of.project ? nameOf(holder) : "another project's work";
}

function holdNotes({ holds }: Scene, work: Work, verdicts: Verdicts): string[] {
  const own = holds.of(work.lane);
  const heldNodes = verdicts.filter(([, cause]) => cause === 'held').map(([{ node }]) => node);
  const others = holds.against(work).holds.filter(({ nodes }) => heldNodes.some((node) => nodes.has(node)));
  return [...(own ? [own] : []), ...others].map(
    ({ work: holder, nodes }) =>
      `capacity on ${counted(nodes.size, 'node')} is held for ${holderAsToldTo(work, holder)} as it frees`,
  );
}

export function explainOnNodes(scene: Scene, work: Work): WaitExplanation {
  const { cluster, fleet, desk, ground, holds } = scene;
  const { ask, obstacle } = work.lane;
  if (obstacle === 'too-large')
    return { prospect: 'never', summary: TOO_LARGE, details: [], timedOut: false };
  const { purpose } = ask;
  const devices = desk.chooser(work.lane, true);
  const now = survey([...fleet.vacancies.values()], work, {
    purpose,
    devices,
    unheld: holds.against(work).unheld,
  });
  const trial = floorTrial(scene, work, devices);
  const fits = typeof seatAll(trial, ask) !== 'string';
  undoAll(trial, trial.spots.length);
  const dead = [...cluster.nodes.values()].filter(({ life }) => life === 'dead').length;
  const details = [...workNotes(work), ...(dead > 0 ? [`not counted: ${counted(dead, 'dead node')}`] : [])];

  // A drain may be lifted, so a draining node still counts as one that could hold the work.
  const emptied = fits ? [] : ground.emptied(work.of).map((vacancy) => ({ ...vacancy, draining: false }));
  if (!fits && ground.seat(ask, emptied) === 'impossible') {
    const whatIf = ground.chooser(ask);
    const { counts } = survey(emptied, work, { purpose, devices: whatIf });
    details.push('the present nodes could not hold it even if they were empty', ...(whatIf?.reasons ?? []));
    return { prospect: 'never', summary: needOf(ask) + counts, details, timedOut: false };
  }
  details.push(
    ...holdNotes(scene, work, now.verdicts),
    ...workerNotes(cluster, now.verdicts),
    ...devices.reasons,
  );
  return {
    prospect: fits ? 'fits' : 'wait',
    summary: needOf(ask) + now.counts,
    details,
    timedOut: devices.timedOut,
  };
}
