import type { Fact, Rules } from '#contracts';

/** In force until a ledger's first `rules.changed`. Replays depend on them, so they never change. */
export const DEFAULT_RULES: Readonly<Rules> = {
  memoryLadderBytes: [],
  yieldAfterMs: 60_000,
  admitWithinMs: 10_000,
  backlogBytes: 256 * 2 ** 20,
};

/** Settings reach decisions only through the ledger, so that a replay knows them. */
export function* recordRules(
  { cluster }: { cluster: { rules: Rules } },
  rules: Rules,
): Generator<Fact, void, void> {
  const names = Object.keys(rules) as (keyof Rules)[];
  if (names.some((name) => String(rules[name]) !== String(cluster.rules[name])))
    yield { type: 'rules.changed', data: rules };
}
