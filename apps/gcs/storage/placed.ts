import { parseEvent, type LedgerEntry } from '#contracts';

/**
 * An SQL condition: the ledger has the event that placed this attempt, at this position.
 *
 * For a moment after a restore, a gateway and even gcs still believe in attempts of the lost history, whose numbers
 * the ledger will give out again. So a write that others could see asks this in the same statement.
 *
 * Postgres cannot look into a segment. But an id ends in the tag of the term that made it, and a ledger that has one
 * event of a term has all its earlier ones. So it is enough to know each term's last placement that is sealed.
 */
export function isPlacedSql(attempt: string, position: string): string {
  const event = `(SELECT text FROM ledger_entries AS entry WHERE entry.position = ${position})`;
  const lastSealed = `(SELECT sealed.position FROM sealed_placements AS sealed WHERE id_tag = split_part(${attempt}, '-', 2))`;
  return `coalesce(strpos(${event}, '"' || ${attempt} || '"') > 0, ${position} <= ${lastSealed}, false)`;
}

/** For `sealed_placements`: the position of the last placement among the entries, by the tag of its id. */
export function lastPlacements(entries: readonly LedgerEntry[]): Map<string, number> {
  const last = new Map<string, number>();
  for (const entry of entries) {
    if (!entry.text.startsWith(`{"position":${entry.position},"type":"attempt.placed"`)) continue;
    const { attempt } = parseEvent(entry).data as { attempt: string };
    last.set(attempt.split('-')[1] ?? '', entry.position);
  }
  return last;
}
