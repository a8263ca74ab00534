import { readFileSync } from 'node:fs';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { Database, PostgresEventStore } from '#event-store';
import type { RecordFilter } from '#runtime';
import { startPostgres } from '#servers';
import { postgresTemplate, REPOSITORY } from '#testing';
import { scratchFolder } from '../stand-alone.js';

/** More than one batch of the migration, by count and by bytes. */
const COPIES = { short: 2100, long: 200 };

/** Copies of a job that 0.1.0 stored, with another command, of which it kept 200 characters. */
function copiesOf(from: number, count: number, word: string): pg.QueryConfig {
  return {
    text: `INSERT INTO public.records
      SELECT kind, copy, 'j' || copy || '-aaaaaa', project, state, left($3, 200), (body::jsonb || CASE kind
        WHEN 'spec' THEN jsonb_build_object('command', jsonb_build_array($3::text))
        ELSE jsonb_build_object('id', 'j' || copy || '-aaaaaa', 'position', copy, 'commandLine', left($3, 200)) END)::text
      FROM public.records, generate_series($1::int, $1::int + $2::int - 1) AS copy WHERE key = 'j8-8hz6yh' AND kind <> 'attempt'`,
    values: [from, count, word],
  };
}

it('finds the jobs that 0.1.0 stored by name, owner and all of their command, with their GPUs and nodes', async () => {
  const postgres = await startPostgres(scratchFolder(), { template: await postgresTemplate() });
  const [client, database] = [new pg.Client(postgres.url()), new Database({ url: postgres.url() })];
  onTestFinished(async () => {
    await database.close();
    await postgres.stop();
  });
  const [short, long] = [`${'x'.repeat(275)}Short`, `${'x'.repeat(100_000)}Long`];
  await client.connect();
  await client.query(readFileSync(`${REPOSITORY}tests/fixtures/0.1.0/gcs.sql`, 'utf8'));
  await client.query(copiesOf(1000, COPIES.short, short));
  await client.query(copiesOf(5000, COPIES.long, long));
  await client.end();

  const store = new PostgresEventStore(database);
  const found = async (filter: Partial<RecordFilter>) =>
    (await store.findRecords({ kind: 'job', order: 'newest', limit: 5000, ...filter })).map(({ body }) =>
      JSON.parse(body),
    );
  expect(await found({ search: 'xshort' })).toMatchObject(Array(COPIES.short).fill({ commandLine: short }));
  expect(await found({ search: 'xlong' })).toMatchObject(
    Array(COPIES.long).fill({ commandLine: `${'x'.repeat(997)}...`, commandCut: true }),
  );
  expect(await found({ owner: 'vision-ci' })).toMatchObject([{ id: 'j109-gjnshk', nodes: { length: 1 } }]);
  expect(await found({ name: 'retried' })).toMatchObject([{ id: 'j76-gjnshk' }]);
  expect(await found({ key: 'j118-gjnshk' })).toMatchObject([{ nodes: { length: 2 } }]);
  expect((await found({})).some(({ gpuMillis }) => gpuMillis > 0)).toBe(true);
});
