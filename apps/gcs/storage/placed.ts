/**
 * An SQL condition: the ledger has the event that placed this attempt, at this position.
 *
 * For a moment after a restore, a gateway and even gcs still believe in attempts of the lost history, whose numbers
 * the ledger will give out again. So a write that others could see asks this in the same statement.
 */
export function isPlacedSql(attempt: string, position: string): string {
  const event = `(SELECT text FROM ledger_entries AS entry WHERE entry.position = ${position})`;
  return `coalesce(strpos(${event}, '"' || ${attempt} || '"') > 0, false)`;
}
