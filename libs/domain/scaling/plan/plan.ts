import { demandKey, type NodeInfo } from '../../fit/index.js';
import { Draft } from './draft.js';
import { seatLoose } from './loose.js';
import { doomedNodes, openVacancies, suppliesOf, type Situation, type Supply } from './supply.js';
import { seatInRoom, seatTogether } from './together.js';
import { wantsOf, type Want } from './wants.js';
import { waitingWork, type Horizon, type Work } from './work.js';

/** A draft that took more steps is not drawn up a second time for the sake of a steadier mix. */
const QUICK_STEPS = 400_000;

export interface Plan {
  /** In the order of the queue. */
  readonly works: readonly Work[];
  readonly draft: Draft;
  readonly wants: readonly Want[];
}

function seated(draft: Draft, want: Want): number {
  return (draft.seats.get(want) ?? []).reduce((sum, { nodes, count }) => sum + nodes.length * count, 0);
}

function leastOf(works: readonly Work[]): NodeInfo['free'] {
  const least = { cpuMillis: Infinity, memoryBytes: Infinity };
  for (const { parts } of works) {
    for (const { demand } of parts) {
      least.cpuMillis = Math.min(least.cpuMillis, demand.cpuMillis);
      least.memoryBytes = Math.min(least.memoryBytes, demand.memoryBytes);
    }
  }
  return least;
}

/** With `pooling`, gangs and groups whose strategy is only a wish share new nodes with everything else. */
function drawUp(draft: Draft, works: readonly Work[], pooling: boolean): Plan & { splits: boolean } {
  const suitsAType = (want: Want): boolean =>
    draft.supplies.some(({ mould }) => !draft.fitter.refusal(mould.vacancy, want));
  const wants: Want[] = [];
  const pooled: Work[] = [];
  const refused = new Set<string>();
  for (const work of works) {
    const terms = work.together;
    if (!terms || draft.isExhausted) continue;
    const own = wantsOf([work]);
    if (pooling && !terms.strategy.startsWith('STRICT') && own.every(suitsAType)) {
      if (own.length > 1 && seatInRoom(draft, own, terms)) wants.push(...own);
      else pooled.push(work);
      continue;
    }
    wants.push(...own);
    const key = JSON.stringify([
      work.purpose,
      terms,
      own.map(({ demand, count }) => [demandKey(demand), count]),
    ]);
    if (!refused.has(key) && seatTogether(draft, work, own, terms)) continue;
    refused.add(key);
    for (const want of own) draft.seats.set(want, []);
  }
  const loose = wantsOf(pooled.concat(works.filter(({ together }) => !together)));
  seatLoose(draft, loose);
  return {
    works,
    draft,
    wants: wants.concat(loose),
    splits: loose.some((want) => leavesOutAMember(draft, want)),
  };
}

/** Gangs and groups come first among a want's owners. */
function leavesOutAMember(draft: Draft, want: Want): boolean {
  const members = want.owners.reduce((sum, { work, count }) => sum + (work.together ? count : 0), 0);
  return members > 0 && seated(draft, want) < members;
}

/** Whether a plan that ignored the booting nodes has asked for no more than those. */
function isCovered({ draft }: Plan, supplies: readonly Supply[]): boolean {
  return supplies.every(({ mould, spare }) => (draft.spare.get(mould) ?? 0) >= spare);
}

const seatedInAll = ({ draft, wants }: Plan): number =>
  Math.round(wants.reduce((sum, want) => sum + seated(draft, want), 0));

/** Decides which nodes the waiting work calls for. It changes nothing but the experience. */
export function planScaling(situation: Situation, horizon: Horizon = { jobs: Infinity, turn: 0 }): Plan {
  const { cluster, fleet, nowMs, experience } = situation;
  experience.learn(cluster, fleet, nowMs);
  const works = waitingWork(cluster, doomedNodes(situation), horizon);
  const present = works.length > 0 ? openVacancies(situation) : [];
  const least = leastOf(works);
  const planWith = (supplies: readonly Supply[]): Plan => {
    const pooled = drawUp(new Draft(situation, supplies, present, least), works, true);
    return pooled.splits ? drawUp(new Draft(situation, supplies, present, least), works, false) : pooled;
  };
  const supplies = suppliesOf(situation);
  const plan = planWith(supplies);
  const { launches, fitter } = plan.draft;
  if (
    launches.length === 0 ||
    fitter.steps > QUICK_STEPS ||
    supplies.every(({ booting }) => booting.length === 0)
  )
    return plan;

  // First fit does not find again the tight packing for which the booting nodes were chosen, and would
  // add a node or two. Planning as if they had not been launched does find it.
  const afresh = planWith(
    supplies.map(({ mould, spare, lacking, booting, problem }) => ({
      mould,
      problem,
      booting: [],
      spare: spare + booting.length,
      lacking: lacking > 0 ? lacking + booting.length : Math.min(booting.length, mould.type.min),
    })),
  );
  if (!isCovered(afresh, supplies) || seatedInAll(afresh) < seatedInAll(plan)) return plan;
  afresh.draft.launches.length = 0;
  return afresh;
}
