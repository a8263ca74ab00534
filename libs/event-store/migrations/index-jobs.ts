import type { MigrationInterface, QueryRunner } from 'typeorm';
import type { JobSummary } from '#contracts';

const JOBS_AT_ONCE = 2000;

/** Lets ended jobs be found by name, owner and group. */
export class IndexJobs implements MigrationInterface {
  readonly name = 'IndexJobs1798675200010';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      ALTER TABLE records ADD name text COLLATE "C", ADD owner text COLLATE "C", ADD group_name text COLLATE "C";
      CREATE INDEX records_by_name ON records (name, position) WHERE name IS NOT NULL;
      CREATE INDEX records_by_owner ON records (owner, position) WHERE owner IS NOT NULL;
      CREATE INDEX records_by_group ON records (group_name, position) WHERE group_name IS NOT NULL;
    `);
    // Postgres refuses to read some JSON that a body may hold, such as \u0000.
    for (let after: number | undefined = 0; after !== undefined;) {
      const rows = (await runner.query(
        `SELECT body FROM records WHERE kind = 'job' AND position > $1 ORDER BY position LIMIT $2`,
        [after, JOBS_AT_ONCE],
      )) as { body: string }[];
      const jobs = rows.map(({ body }) => JSON.parse(body) as JobSummary);
      await runner.query(
        `UPDATE records SET name = given.name, owner = given.owner, group_name = given.group_name
         FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) AS given (position, name, owner, group_name)
         WHERE kind = 'job' AND records.position = given.position`,
        (['position', 'name', 'owner', 'group'] as const).map((field) => jobs.map((job) => job[field])),
      );
      after = jobs.at(-1)?.position;
    }
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('ALTER TABLE records DROP name, DROP owner, DROP group_name');
  }
}
