import type { MigrationInterface, QueryRunner } from 'typeorm';
import { createIndexes } from './index-jobs.js';

/** Postgres refuses some JSON, such as \u0000. A quote inside a user's text is escaped, so that never matches. */
export const ENDED_AT_MS = `(substring(body FROM '"endedAtMs":([0-9]+)')::bigint)`;

/** Lets the jobs that have ended lately be listed without a look at all the others. */
export class IndexJobEnds implements MigrationInterface {
  readonly name = 'IndexJobEnds1798675200030';

  async up(runner: QueryRunner): Promise<void> {
    await createIndexes(runner, [`records_by_end ON records (${ENDED_AT_MS}) WHERE kind = 'job'`]);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP INDEX records_by_end');
  }
}
