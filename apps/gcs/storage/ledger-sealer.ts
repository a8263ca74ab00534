import { GENESIS, parseEvent, type Cursor, type LedgerEntry } from '#contracts';
import { compressEntries, LedgerReader, SEGMENT_BYTES } from '#event-store';
import { chain } from '#runtime';
import type { Sql } from './blob-store.js';
import { lastPlacements } from './placed.js';

/** The newest entries are read the most, and stay in their rows. */
const KEPT_ENTRIES = 1024;
/** So many always fill a segment. */
const LEAST_SEALED_ENTRIES = 512;
const BATCH_BYTES = 2 ** 20;
/** A table that is larger than this had a backlog. */
const USUAL_TABLE_BYTES = 16 * 2 ** 20;

/**
 * Two sealers that begin at one position collide on `previous_position`, and the later one changes nothing. Nor does
 * one whose entries a restore has taken away. So this needs no fence, and never touches the row that commits do.
 */
const SEAL = `
  WITH unchanged AS (
    SELECT FROM ledger_entries WHERE position = $2 AND hash = $3
      AND $1 = (SELECT coalesce(max(position), 0) FROM ledger_segments)
  ), segments AS (
    INSERT INTO ledger_segments (previous_position, previous_hash, position, hash, at_ms, data, bytes)
    SELECT given.*, octet_length(data) FROM unchanged,
      unnest($4::bigint[], $5::text[], $6::bigint[], $7::text[], $8::bigint[], $9::bytea[])
        AS given (previous_position, previous_hash, position, hash, at_ms, data)
    RETURNING position
  ), placements AS (
    INSERT INTO sealed_placements SELECT * FROM unnest($10::text[], $11::bigint[]) WHERE EXISTS (SELECT FROM segments)
    ON CONFLICT (id_tag) DO UPDATE SET position = excluded.position
  )
  DELETE FROM ledger_entries WHERE position > $1 AND position <= $2 AND EXISTS (SELECT FROM segments)`;

const timeOf = (entry: LedgerEntry): number => Date.parse(parseEvent(entry).time);

/** The entries of each segment. Only the last may be short. */
function cut(entries: readonly LedgerEntry[]): LedgerEntry[][] {
  const runs: LedgerEntry[][] = [];
  let length = Infinity;
  for (const entry of entries) {
    if (length >= SEGMENT_BYTES) {
      runs.push([]);
      length = 0;
    }
    runs.at(-1)?.push(entry);
    length += entry.text.length;
  }
  return runs;
}

/** A segment's hashes are computed from its texts, so sealing a changed event would hide where the change is. */
function checkChain(previous: Cursor, entries: readonly LedgerEntry[]): void {
  for (const [index, entry] of entries.entries()) {
    const { position, hash } = chain(entries[index - 1] ?? previous, entry.text);
    if (position !== entry.position || hash !== entry.hash)
      throw new Error(`the event at position ${position} was changed or removed; restore a backup`);
  }
}

/** Moves the ledger's oldest rows into segments. Each `seal…` does one bounded batch, and gives how many entries it had. */
export class LedgerSealer {
  private readonly ledger: LedgerReader;

  constructor(private readonly sql: Sql) {
    this.ledger = new LedgerReader(sql);
  }

  /** Only whole segments, and not the newest entries. */
  async sealFull(): Promise<number> {
    const { sealed, head } = await this.ends();
    const maxEntries = head - KEPT_ENTRIES - sealed.position;
    if (maxEntries < LEAST_SEALED_ENTRIES) return 0;
    const runs = cut(await this.ledger.read(sealed.position, { maxBytes: BATCH_BYTES, maxEntries }));
    return this.seal(sealed, runs.length > 1 ? runs.slice(0, -1) : runs);
  }

  /** However few they are, so that a quiet cluster's old events reach the archive too. */
  async sealBefore(beforeMs: number): Promise<number> {
    const { sealed } = await this.ends();
    const entries = await this.ledger.read(sealed.position, { maxBytes: BATCH_BYTES });
    const newer = entries.findIndex((entry) => timeOf(entry) >= beforeMs);
    return this.seal(sealed, cut(newer < 0 ? entries : entries.slice(0, newer)));
  }

  /**
   * Frees the room of sealed rows for new ones. Autovacuum comes once a minute at best, and the table would grow to all
   * that a minute brings. Shortening its file locks out commits for a moment, so that is done only after a backlog.
   */
  async vacuum(): Promise<void> {
    const [table] = await this.sql.query<{ isLarge: boolean }>(
      `SELECT pg_relation_size('ledger_entries') > $1 AS "isLarge"`,
      [USUAL_TABLE_BYTES],
    );
    await this.sql.query(`VACUUM (SKIP_LOCKED, TRUNCATE ${table?.isLarge ?? false}) ledger_entries`, []);
  }

  private async ends(): Promise<{ sealed: Cursor; head: number }> {
    const [row] = await this.sql.query<{ sealed: Cursor | null; head: number }>(
      `SELECT position AS head, (
         SELECT json_build_object('position', position, 'hash', hash) FROM ledger_segments ORDER BY position DESC LIMIT 1
       ) AS sealed FROM ledger_head`,
      [],
    );
    return { sealed: row?.sealed ?? GENESIS, head: row?.head ?? 0 };
  }

  private async seal(sealed: Cursor, runs: LedgerEntry[][]): Promise<number> {
    if (runs.length === 0) return 0;
    const segments = [];
    let previous = sealed;
    for (const run of runs) {
      checkChain(previous, run);
      const last = run.at(-1) as LedgerEntry;
      segments.push({ previous, last, data: await compressEntries(run) });
      previous = last;
    }
    const placements = lastPlacements(runs.flat());
    await this.sql.query(SEAL, [
      ...[sealed.position, previous.position, previous.hash],
      segments.map(({ previous }) => previous.position),
      segments.map(({ previous }) => previous.hash),
      segments.map(({ last }) => last.position),
      segments.map(({ last }) => last.hash),
      segments.map(({ last }) => timeOf(last)),
      segments.map(({ data }) => data),
      [...placements.keys()],
      [...placements.values()],
    ]);
    return previous.position - sealed.position;
  }
}
