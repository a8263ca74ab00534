import { type Kind, totalOf } from './kinds.js';
import { type Trial, undoAll } from './trial.js';

/** How many of the kind fit when it has the nodes to itself, up to as many as there are. */
export function copiesThatFit(trial: Trial, { demand, bundles }: Kind, mostPerNode = Infinity): number {
  let copies = 0;
  for (const node of trial.candidates(demand)) {
    for (let here = 0; here < mostPerNode && copies < bundles.length && trial.take(node, demand); here++) {
      copies++;
    }
    if (copies === bundles.length) break;
  }
  undoAll(trial, copies);
  return copies;
}

/** Whether counting alone shows that there is no solution. Nothing may stand taken in the trial. */
export function isHopeless(trial: Trial, kinds: readonly Kind[]): boolean {
  if (kinds.some((kind) => copiesThatFit(trial, kind) < kind.bundles.length)) return true;
  const seen = new Set<string>();
  let cpuMillis = totalOf(kinds, 'cpuMillis');
  let memoryBytes = totalOf(kinds, 'memoryBytes');
  for (const { demand } of kinds) {
    for (const node of trial.candidates(demand)) {
      if (seen.has(node)) continue;
      seen.add(node);
      cpuMillis -= trial.free(node).cpuMillis;
      memoryBytes -= trial.free(node).memoryBytes;
      if (cpuMillis <= 0 && memoryBytes <= 0) return false;
    }
  }
  return true;
}
