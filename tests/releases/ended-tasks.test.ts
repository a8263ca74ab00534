import { readFileSync } from 'node:fs';
import pg from 'pg';
import { afterAll, expect, it } from 'vitest';
import { Database, PostgresEventStore } from '#event-store';
import { startPostgres } from '#servers';
import { postgresTemplate, REPOSITORY } from '#testing';
import { scratchFolder } from '../stand-alone.js';

/** More than one batch of the migration. */
const RAN = 12_000;
const MIXED = 'j1000-aaaaaa';

const attempt = (task, outcome, fields = {}) => ({
  task,
  node: 'a',
  reason: 'EXITED',
  verdict: { outcome },
  ...fields,
});

/** The release's own fixture has no ended array whose tasks ended in different ways. */
async function addMixedArray(client: pg.Client) {
  const attempts = [
    attempt(3, 'REQUEUED', { node: 'b' }),
    ...Array.from({ length: RAN }, (_, task) =>
      attempt(task, [3, 4, RAN - 1].includes(task) ? 'FAILED' : 'SUCCEEDED'),
    ),
    attempt(RAN, 'REQUEUED', { reason: 'DECLINED' }),
  ];
  await client.query(
    `INSERT INTO public.records SELECT 'attempt', 1000 + at, $1, 'default', '', '', body
     FROM unnest($2::text[]) WITH ORDINALITY AS given (body, at)`,
    [MIXED, attempts.map((data) => JSON.stringify({ data }))],
  );
  const tasks = { total: RAN + 5, waiting: 0, running: 0, succeeded: RAN - 3, failed: 3, cancelled: 5 };
  await client.query(
    `INSERT INTO public.records
     SELECT kind, 1000, $1, project, state, '', CASE kind WHEN 'job' THEN (body::jsonb || $2)::text ELSE body END
     FROM public.records WHERE key = 'j34-gjnshk' AND kind <> 'attempt'`,
    [MIXED, { id: MIXED, position: 1000, tasks }],
  );
}

const postgres = await startPostgres(scratchFolder(), { template: await postgresTemplate() });
const [client, database] = [new pg.Client(postgres.url()), new Database({ url: postgres.url() })];
afterAll(async () => {
  await database.close();
  await postgres.stop();
});
await client.connect();
await client.query(readFileSync(`${REPOSITORY}tests/fixtures/0.1.0/gcs.sql`, 'utf8'));
await addMixedArray(client);
await client.end();
const store = new PostgresEventStore(database);

async function recordOf(kind: string, key: string) {
  const [record] = await store.findRecords({ kind, key, order: 'oldest', limit: 1 });
  return JSON.parse(record.body);
}

async function latestAttempts(job: string, tasks: number[]) {
  const records = await store.findTaskRecords({ kind: 'attempt', job, tasks, before: 1e9 });
  return records.map(({ body }) => JSON.parse(body).data);
}

it('knows which tasks of an array that 0.1.0 ran failed, and which were cancelled', async () => {
  expect(await recordOf('outcomes', MIXED)).toEqual({ failed: '3-4,11999', cancelled: '12000-12004' });
});

it("finds each task's latest attempt, and a node's tasks", async () => {
  expect(await latestAttempts('j76-gjnshk', [0])).toMatchObject([{ number: 2 }]);
  expect(await latestAttempts(MIXED, [3, RAN - 1, RAN])).toEqual([
    attempt(3, 'FAILED'),
    attempt(RAN - 1, 'FAILED'),
  ]);
  expect(await store.findTasksOn({ job: MIXED, node: 'b', from: 0, limit: 9 })).toEqual([3]);
});

it('knows who cancelled a job', async () => {
  expect(await recordOf('job', 'j67-gjnshk')).toMatchObject({
    id: 'j67-gjnshk',
    cancellation: { reason: 'requested', by: 'admin', atMs: Date.parse('2026-12-31T13:00:19.755Z') },
  });
});
