import { type Held, heldBetween } from '../nodes/held.js';
import type { Vacancy } from '../nodes/vacancy.js';
import { type Ask, hasClaims } from '../queue/ask.js';
import { REPAIR_TIER, type Work } from '../queue/work.js';
import type { Ground, Staying } from './ground.js';

export interface Hold {
  readonly work: Work;
  readonly nodes: ReadonlyMap<string, Held>;
}

export interface HoldSetting {
  readonly ground: Ground;
  readonly present: ReadonlyMap<string, Vacancy>;
  /** What the holds of earlier work leave of a node. */
  readonly unheld: (vacancy: Vacancy) => Vacancy;
  readonly previous: Hold | undefined;
  /** Tasks that have run since before this are not counted on to end soon. */
  readonly lastingSinceMs: number;
}

const gpuMillisOf = ({ gpus }: Vacancy): number => gpus.reduce((sum, gpu) => sum + gpu.freeMillis, 0);

/** For a node, the largest fraction that is not free yet of any resource that the ask would take there. */
function shortfallOf({ demands, strategy }: Ask): (cleared: Vacancy, now: Vacancy) => number {
  const most = (amounts: number[]): number =>
    strategy === 'STRICT_SPREAD' ? Math.max(...amounts) : amounts.reduce((sum, amount) => sum + amount, 0);
  const cpuMillis = most(demands.map((demand) => demand.cpuMillis));
  const memoryBytes = most(demands.map((demand) => demand.memoryBytes));
  const gpuMillis = most(demands.map(({ gpu }) => (gpu ? gpu.count * gpu.shareMillis : 0)));
  const missing = (asked: number, there: number, free: number): number =>
    Math.min(asked, there) > free ? 1 - free / Math.min(asked, there) : 0;
  return (cleared, now) =>
    Math.max(
      missing(cpuMillis, cleared.free.cpuMillis, now.free.cpuMillis),
      missing(memoryBytes, cleared.free.memoryBytes, now.free.memoryBytes),
      missing(gpuMillis, gpuMillisOf(cleared), gpuMillisOf(now)),
    );
}

function textOf(nodes: Hold['nodes']): string {
  return [...nodes]
    .map(([node, held]) => JSON.stringify([node, held, [...held.gpuMillis].sort()]))
    .sort()
    .join();
}

/** From the most that might stay to the least. A repair never waits for another group to go away. */
function outlooks({ of, tier }: Work, lastingSinceMs: number): Staying[] {
  const bundles = { bundle: () => true, placedBeforeMs: -Infinity };
  const own: Staying = { bundle: ({ group }) => group === of, placedBeforeMs: -Infinity };
  return [{ ...bundles, placedBeforeMs: lastingSinceMs }, bundles, ...(tier === REPAIR_TIER ? [] : [own])];
}

/**
 * Just the room that the work needs, on the nodes that are nearest to having it. A hold leaves a node only
 * for one that is nearer, or when a lasting task is in its way, so the wait does not keep starting over.
 * Gives `previous` itself if nothing is to change.
 */
export function chooseHold(work: Work, setting: HoldSetting): Hold | undefined {
  const { ground, present, unheld, previous, lastingSinceMs } = setting;
  const { ask } = work.lane;
  const shortfall = shortfallOf(ask);
  for (const staying of outlooks(work, lastingSinceMs)) {
    const nodes = ground
      .cleared(staying)
      .map((whole) => {
        const cleared = unheld(whole);
        const missing = shortfall(cleared, unheld(present.get(whole.node) ?? whole));
        return { cleared, missing, isNew: !previous?.nodes.has(whole.node) };
      })
      .sort((a, b) => a.missing - b.missing || Number(a.isNew) - Number(b.isNew))
      .map(({ cleared }) => cleared);
    const left = ground.seat(ask, nodes);
    if (typeof left === 'string') continue;
    const held = new Map<string, Held>();
    for (const before of nodes) {
      const after = left.get(before.node);
      if (after) held.set(before.node, heldBetween(before, after, hasClaims(ask)));
    }
    return previous?.work === work && textOf(previous.nodes) === textOf(held)
      ? previous
      : { work, nodes: held };
  }
  return undefined;
}
