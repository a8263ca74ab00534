import { type Kind, timesOver, totalOf } from './kinds.js';
import { type Choice, type Solution, type Trial, undoAll } from './trial.js';

function takeAll(trial: Trial, kinds: readonly Kind[], node: string): Choice[] | undefined {
  const choices: Choice[] = [];
  for (const { demand, bundles } of kinds) {
    for (const bundle of bundles) {
      if (!trial.take(node, demand)) {
        undoAll(trial, choices.length);
        return undefined;
      }
      choices.push({ bundle, node });
    }
  }
  return choices;
}

/** Seats every bundle on one node: that of the survivors, if there are any. */
export function onOneNode(trial: Trial, kinds: readonly Kind[], survivors: readonly string[]): Solution {
  const [first] = kinds;
  if (!first) return [];
  const whole = {
    ...timesOver(first.demand, first.bundles.length),
    cpuMillis: totalOf(kinds, 'cpuMillis'),
    memoryBytes: totalOf(kinds, 'memoryBytes'),
  };
  const failed = new Set<string>();
  for (const node of survivors.length > 0 ? survivors.slice(0, 1) : trial.candidates(whole)) {
    if (failed.size > 0 && failed.has(trial.likeness(node))) continue;
    const choices = takeAll(trial, kinds, node);
    if (choices) return choices;
    // With one bundle, trying a node costs less than describing it.
    if (kinds.length > 1 || first.bundles.length > 1) failed.add(trial.likeness(node));
  }
  return 'impossible';
}
