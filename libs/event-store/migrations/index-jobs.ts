import type { PoolClient, QueryConfig } from 'pg';
import type { MigrationInterface, QueryRunner } from 'typeorm';
import { searchTextOf, summarizeCommand, type JobSpec, type JobSummary } from '#contracts';

const BATCH = { jobs: 2000, specBytes: 16 * 2 ** 20 };
const LISTED_NODES = 8;
const SEARCHED_ATTEMPTS = 200;
/** Building an index reads the whole history, which may take longer than any other statement is given. */
const INDEX_TIMEOUT_MS = 3_600_000;

const INDEXES = [
  'records_by_name ON records (name, position) WHERE name IS NOT NULL',
  'records_by_owner ON records (owner, position) WHERE owner IS NOT NULL',
  'records_by_group ON records (group_name, position) WHERE group_name IS NOT NULL',
];

interface Row {
  summary: string;
  spec: string;
  nodes: string[];
}

/** Bodies are parsed here and not in Postgres, which refuses some JSON, such as \u0000. */
async function jobsAfter(runner: QueryRunner, position: number): Promise<Row[]> {
  return (await runner.query(
    `SELECT job.body AS summary, specs.body AS spec, ARRAY(
       SELECT DISTINCT substring(body FROM '"node":"([^"]+)"') FROM (
         SELECT body FROM records WHERE kind = 'attempt' AND key = job.key AND state <> 'DECLINED'
         ORDER BY position LIMIT ${SEARCHED_ATTEMPTS}
       ) AS attempts ORDER BY 1 LIMIT ${LISTED_NODES + 1}
     ) AS nodes
     FROM (
       SELECT position, body, sum(octet_length(body)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS bytes
       FROM records WHERE kind = 'spec' AND position > $1 ORDER BY position LIMIT ${BATCH.jobs}
     ) AS specs, LATERAL (SELECT key, body FROM records WHERE kind = 'job' AND position = specs.position LIMIT 1) AS job
     WHERE bytes <= ${BATCH.specBytes} ORDER BY specs.position`,
    [position],
  )) as Row[];
}

function completed({ nodes, ...row }: Row): { job: JobSummary; searchText: string } {
  const spec = JSON.parse(row.spec) as JobSpec;
  const { gpu } = spec.demand;
  const job: JobSummary = {
    ...(JSON.parse(row.summary) as JobSummary),
    ...summarizeCommand(spec.command),
    gpuMillis: gpu && gpu.count * gpu.shareMillis,
    nodes: nodes.length > 0 ? nodes.slice(0, LISTED_NODES) : undefined,
    moreNodes: nodes.length > LISTED_NODES || undefined,
  };
  return { job, searchText: searchTextOf(job.id, spec) };
}

export async function createIndexes(runner: QueryRunner, indexes: string[]): Promise<void> {
  await runner.query(`SET LOCAL statement_timeout = ${INDEX_TIMEOUT_MS}`);
  const client = (await runner.connect()) as PoolClient;
  for (const index of indexes)
    await client.query({ text: `CREATE INDEX ${index}`, query_timeout: INDEX_TIMEOUT_MS } as QueryConfig);
  await runner.query('ANALYZE records');
}

/** Lets ended jobs be found by name, owner, group and all of their command, and gives them their GPUs and nodes. */
export class IndexJobs implements MigrationInterface {
  readonly name = 'IndexJobs1798675200010';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(
      'ALTER TABLE records ADD name text COLLATE "C", ADD owner text COLLATE "C", ADD group_name text COLLATE "C"',
    );
    for (let after: number | undefined = 0; after !== undefined;) {
      const rows: ReturnType<typeof completed>[] = (await jobsAfter(runner, after)).map(completed);
      await runner.query(
        `UPDATE records SET (name, owner, group_name, search_text, body) =
           (given.name, given.owner, given.group_name, given.search_text, given.body)
         FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[])
           AS given (position, name, owner, group_name, search_text, body)
         WHERE kind = 'job' AND records.position = given.position AND records.position = ANY($1)`,
        [
          ...(['position', 'name', 'owner', 'group'] as const).map((it) => rows.map(({ job }) => job[it])),
          rows.map(({ searchText }) => searchText),
          rows.map(({ job }) => JSON.stringify(job)),
        ],
      );
      after = rows.at(-1)?.job.position;
    }
    await createIndexes(runner, INDEXES);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('ALTER TABLE records DROP name, DROP owner, DROP group_name');
  }
}
