import type { Batch, Head } from '#runtime';
import { bigintArray, textArray } from './binary-arrays.js';
import type { Database } from './database.js';
import { taskRecordColumns } from './task-records.js';

const LARGE_ROWS = 10_000;
const LARGE_LENGTH = 8 * 2 ** 20;

const FENCE = 'id = 1 AND epoch = $1 AND position = $2 AND hash = $3';

/** Each insert joins the updated head row, so none happens unless the fence held. */
const APPEND = `
  WITH head AS (
    UPDATE ledger_head SET position = $4, hash = $5 WHERE ${FENCE} RETURNING id
  ), entries AS (
    INSERT INTO ledger_entries (position, hash, text)
    SELECT given.* FROM head, unnest($6::bigint[], $7::text[], $8::text[]) AS given
  ), replies AS (
    INSERT INTO replies (key, digest, reply, at_ms)
    SELECT given.* FROM head, unnest($9::text[], $10::text[], $11::text[], $12::bigint[]) AS given
    ON CONFLICT (key) DO UPDATE SET digest = excluded.digest, reply = excluded.reply, at_ms = excluded.at_ms
  ), records AS (
    INSERT INTO records (kind, position, key, project, state, search_text, body, name, owner, group_name)
    SELECT given.* FROM head,
      unnest($13::text[], $14::bigint[], $15::text[], $16::text[], $17::text[], $18::text[], $19::text[],
        $20::text[], $21::text[], $22::text[]) AS given
    ON CONFLICT (kind, position) DO UPDATE SET key = excluded.key, project = excluded.project,
      state = excluded.state, search_text = excluded.search_text, body = excluded.body,
      name = excluded.name, owner = excluded.owner, group_name = excluded.group_name
  ), tasks AS (
    INSERT INTO task_records (job, kind, task, position, node)
    SELECT given.* FROM head, unnest($23::text[], $24::text[], $25::bigint[], $26::bigint[], $27::text[]) AS given
  )
  SELECT id FROM head`;

function texts<Field extends string>(
  rows: Partial<Record<NoInfer<Field>, string>>[],
  fields: Field[],
): Buffer[] {
  return fields.map((field) => textArray(rows, field));
}

function isLarge({ entries, records }: Batch): boolean {
  if (entries.length + records.length > LARGE_ROWS) return true;
  const length = entries.reduce((sum, { text }) => sum + text.length, 0);
  return records.reduce((sum, { body }) => sum + (body?.length ?? 0), length) > LARGE_LENGTH;
}

export async function append(database: Database, fence: Head, batch: Batch): Promise<boolean> {
  const { entries, replies, records } = batch;
  const held = [fence.epoch, fence.position, fence.hash];
  const last = entries.at(-1) ?? fence;
  const { rowCount } = await database.urgent(
    entries.length + replies.length + records.length === 0
      ? { name: 'check-fence', text: `SELECT id FROM ledger_head WHERE ${FENCE}`, values: held }
      : {
          name: 'append',
          text: APPEND,
          values: [
            ...held,
            last.position,
            last.hash,
            bigintArray(entries, 'position'),
            ...texts(entries, ['hash', 'text']),
            ...texts(replies, ['key', 'digest', 'reply']),
            bigintArray(replies, 'atMs'),
            textArray(records, 'kind'),
            bigintArray(records, 'position'),
            ...texts(records, ['key', 'project', 'state', 'searchText', 'body', 'name', 'owner', 'group']),
            ...taskRecordColumns(records),
          ],
        },
    isLarge(batch),
  );
  return rowCount === 1;
}
