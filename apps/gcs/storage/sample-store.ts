import pLimit from 'p-limit';
import type { Database } from '#event-store';
import type {
  Sample,
  SampleExtent,
  SampleKind,
  SampleLevel,
  SampleRange,
  SampleStore,
} from '../core/ports.js';

/** So that no crowd of charts takes every connection. */
const READS_AT_ONCE = 2;

/** The head row is only read, so no commit waits. The delete does not see the new rows, and leaves room for them. */
const SAVE = `
  WITH head AS (
    SELECT FROM ledger_head WHERE id = 1 AND epoch = $1
  ), pruned AS (
    DELETE FROM samples USING head WHERE kind = $2 AND step_ms = $3 AND until_ms <= (
      SELECT until_ms FROM samples WHERE kind = $2 AND step_ms = $3 AND until_ms <= $6
      ORDER BY until_ms DESC OFFSET $5 LIMIT 1
    )
  )
  INSERT INTO samples (kind, step_ms, from_ms, until_ms, covered_ms, series)
  SELECT $2, $3, given.* FROM head,
    jsonb_to_recordset($4) AS given ("fromMs" bigint, "untilMs" bigint, "coveredMs" bigint, series jsonb)
  ON CONFLICT (kind, step_ms, until_ms) DO NOTHING`;

/** A large value is unpacked once for all its series, and only for the rows that are given. */
const READ = `
  SELECT from_ms AS "fromMs", until_ms AS "untilMs", covered_ms AS "coveredMs", CASE WHEN $6::text[] IS NULL THEN whole ELSE (
    SELECT coalesce(jsonb_object_agg(name, whole -> name), '{}') FROM unnest($6::text[]) AS name WHERE whole ? name
  ) END AS series
  FROM (
    SELECT from_ms, until_ms, covered_ms, jsonb_path_query_first(series, '$') AS whole FROM samples
    WHERE kind = $1 AND step_ms = $2 AND until_ms > $3 AND from_ms < $4 ORDER BY until_ms LIMIT $5
  ) AS found ORDER BY until_ms`;

const EXTENTS = `
  SELECT step AS "stepMs", first.from_ms AS "fromMs", last.until_ms AS "untilMs" FROM unnest($2::integer[]) AS step,
  LATERAL (SELECT from_ms FROM samples WHERE kind = $1 AND step_ms = step ORDER BY until_ms LIMIT 1) AS first,
  LATERAL (
    SELECT until_ms FROM samples WHERE kind = $1 AND step_ms = step AND until_ms <= $3 ORDER BY until_ms DESC LIMIT 1
  ) AS last`;

export class PostgresSampleStore implements SampleStore {
  private readonly inTurn = pLimit(READS_AT_ONCE);

  constructor(private readonly database: Database) {}

  async save(
    epoch: number,
    { kind, stepMs }: SampleLevel,
    samples: Sample[],
    { newest, nowMs }: { newest: number; nowMs: number },
  ): Promise<void> {
    const older = Math.max(0, newest - samples.length);
    await this.database.query(SAVE, [epoch, kind, stepMs, JSON.stringify(samples), older, nowMs]);
  }

  read({ kind, stepMs }: SampleLevel, { fromMs, untilMs, limit, series }: SampleRange): Promise<Sample[]> {
    const read = (): Promise<Sample[]> =>
      this.database.query<Sample>(READ, [kind, stepMs, fromMs, untilMs, limit, series]);
    return series ? this.inTurn(read) : read();
  }

  async extents(kind: SampleKind, stepsMs: number[], nowMs: number): Promise<(SampleExtent | undefined)[]> {
    const rows = await this.database.query<SampleExtent & { stepMs: number }>(EXTENTS, [
      kind,
      stepsMs,
      nowMs,
    ]);
    return stepsMs.map((stepMs) => rows.find((row) => row.stepMs === stepMs));
  }
}
