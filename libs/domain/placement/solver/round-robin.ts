import type { Kind } from './kinds.js';
import { type Choice, type Trial, undoAll } from './trial.js';

/** Deals each bundle to a node that has the fewest so far. It never goes back, so it can miss a solution. */
export function roundRobin(
  trial: Trial,
  kinds: readonly Kind[],
  survivors: readonly string[],
): Choice[] | undefined {
  const loads = new Map<string, number>();
  const loadOf = (node: string): number => loads.get(node) ?? 0;
  for (const node of survivors) loads.set(node, loadOf(node) + 1);
  const choices: Choice[] = [];
  for (const { demand, bundles } of kinds) {
    const left = bundles.toReversed();
    let open: Iterable<string> = trial.candidates(demand);
    for (let level = 0; left.length > 0; level++) {
      const stillOpen: string[] = [];
      for (const node of open) {
        if (loadOf(node) <= level) {
          if (!trial.take(node, demand)) continue;
          loads.set(node, loadOf(node) + 1);
          choices.push({ bundle: left.pop() ?? 0, node });
        }
        stillOpen.push(node);
        if (left.length === 0) break;
      }
      if (stillOpen.length === 0) {
        undoAll(trial, choices.length);
        return undefined;
      }
      open = stillOpen;
    }
  }
  return choices;
}
