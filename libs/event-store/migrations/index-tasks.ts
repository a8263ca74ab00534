import type { MigrationInterface, QueryRunner } from 'typeorm';
import { encodeIndexes, type IndexRange } from '#contracts';
import { taskRecordColumns } from '../task-records.js';

/** No statement may outlast its timeout, however long the history is. */
const BATCH = 10_000;

interface Row {
  position: number;
  key: string;
  body: string;
}

/** What is read of an `attempt.ended`, as release 0.1.0 wrote it. */
interface Attempt {
  task: number;
  node: string;
  reason: string;
  verdict?: { outcome: string };
}

const attemptOf = ({ body }: Row): Attempt => (JSON.parse(body) as { data: Attempt }).data;

async function* batchesOf(runner: QueryRunner, kind: string, key?: string): AsyncGenerator<Row[]> {
  for (let after: number | undefined = 0; after !== undefined;) {
    const rows = (await runner.query(
      `SELECT position, key, body FROM records WHERE kind = $1 AND ($2::text IS NULL OR key = $2) AND position > $3
       ORDER BY position LIMIT ${BATCH}`,
      [kind, key, after],
    )) as Row[];
    yield rows;
    after = rows[BATCH - 1]?.position;
  }
}

async function indexAttempts(runner: QueryRunner): Promise<void> {
  for await (const rows of batchesOf(runner, 'attempt')) {
    const records = rows.flatMap((row) => {
      const { task, node, reason } = attemptOf(row);
      return reason === 'DECLINED' ? [] : { ...row, kind: 'attempt', about: { tasks: [task], node } };
    });
    await runner.query(
      'INSERT INTO task_records SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::text[])',
      taskRecordColumns(records),
    );
  }
}

function* runsOf(outcomes: string[], outcome: string): Generator<IndexRange> {
  for (let start = outcomes.indexOf(outcome); start >= 0;) {
    let end = start;
    while (outcomes[end] === outcome) end++;
    yield [start, end];
    start = outcomes.indexOf(outcome, end);
  }
}

/** Which tasks failed and which were cancelled, for each ended job whose tasks did not all end alike. */
async function recordOutcomes(runner: QueryRunner): Promise<void> {
  for await (const jobs of batchesOf(runner, 'job'))
    for (const { position, key, body } of jobs) {
      const { total, ...counts } = (JSON.parse(body) as { tasks: { total: number } }).tasks;
      if (Object.values(counts).includes(total)) continue;
      const outcomes = new Array<string>(total).fill('CANCELLED');
      for await (const attempts of batchesOf(runner, 'attempt', key))
        for (const { task, verdict } of attempts.map(attemptOf))
          if (verdict && verdict.outcome !== 'REQUEUED') outcomes[task] = verdict.outcome;
      const [failed, cancelled] = ['FAILED', 'CANCELLED'].map((it) => encodeIndexes(runsOf(outcomes, it)));
      await runner.query(
        `INSERT INTO records (kind, position, key, project, state, search_text, body)
         SELECT 'outcomes', position, key, project, state, '', $2 FROM records WHERE kind = 'job' AND position = $1
         ON CONFLICT DO NOTHING`,
        [position, JSON.stringify({ failed, cancelled })],
      );
    }
}

/** Who cancelled each ended job, and why, which only the ledger had. */
async function recordCancellations(runner: QueryRunner): Promise<void> {
  const [head] = (await runner.query('SELECT position FROM ledger_head')) as [{ position: number }];
  for (let after = 0; after < head.position; after += BATCH) {
    const entries = (await runner.query(
      `SELECT text FROM ledger_entries
       WHERE position > $1 AND position <= $2 AND strpos(left(text, 64), '"type":"job.cancelling"') > 0`,
      [after, after + BATCH],
    )) as { text: string }[];
    const events = entries.map(
      ({ text }) =>
        JSON.parse(text) as { time: string; actor: string; data: { job: string; reason: string } },
    );
    const cancellations = events.map(({ time, actor, data: { reason } }) =>
      JSON.stringify({ reason, by: actor, atMs: Date.parse(time) }),
    );
    await runner.query(
      `UPDATE records SET body = '{"cancellation":' || given.cancellation || ',' || substr(body, 2)
       FROM unnest($1::text[], $2::text[]) AS given (job, cancellation)
       WHERE kind = 'job' AND key = given.job AND key = ANY($1)`,
      [events.map(({ data }) => data.job), cancellations],
    );
  }
}

/** Lets a job's tasks be listed at the cost of a page, also those of jobs that have already ended. */
export class IndexTasks implements MigrationInterface {
  readonly name = 'IndexTasks1798675200020';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE task_records (
        job text COLLATE "C",
        kind text COLLATE "C",
        task bigint,
        position bigint,
        node text COLLATE "C",
        PRIMARY KEY (job, kind, task, position)
      );
      CREATE INDEX task_records_by_node ON task_records (job, node, task) WHERE node IS NOT NULL;
    `);
    await indexAttempts(runner);
    await recordOutcomes(runner);
    await recordCancellations(runner);
  }

  down(): Promise<void> {
    return Promise.reject(new Error('the way back is a restore'));
  }
}
