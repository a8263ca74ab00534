import pg from 'pg';
import { afterAll, expect, it, onTestFinished } from 'vitest';
import { Database, PostgresEventStore } from '#event-store';
import { startPostgres } from '#servers';
import { postgresTemplate } from '#testing';
import { scratchFolder } from './stand-alone.js';

const postgres = await startPostgres(scratchFolder(), { template: await postgresTemplate() });
afterAll(() => postgres.stop());

/** More than one batch of the migration. */
const RAN = 12_000;

async function openStore() {
  const database = new Database({ url: postgres.url() });
  onTestFinished(() => database.close());
  const store = new PostgresEventStore(database);
  await store.findSnapshot();
  return store;
}

// The release's own fixture has no array whose tasks ended in different ways.
it('finds the outcome, latest attempt and node of each task of an array that release 0.1.0 ran', async () => {
  await openStore();
  const client = new pg.Client(postgres.url());
  await client.connect();
  onTestFinished(() => client.end());
  await client.query("DROP TABLE task_records; DELETE FROM migrations WHERE name LIKE 'IndexTasks%'");

  const attempt = (task, outcome, fields) => ({
    task,
    node: 'a',
    reason: 'EXITED',
    verdict: { outcome },
    ...fields,
  });
  const attempts = [
    attempt(3, 'REQUEUED', { node: 'b', message: 'a\0b' }),
    ...Array.from({ length: RAN }, (_, task) =>
      attempt(task, [3, 4, RAN - 1].includes(task) ? 'FAILED' : 'SUCCEEDED'),
    ),
    attempt(RAN, 'REQUEUED', { reason: 'DECLINED' }),
  ];
  const tasks = { total: RAN + 5, waiting: 0, running: 0, succeeded: RAN - 3, failed: 3, cancelled: 5 };
  const insert = (kind, bodies) =>
    client.query(
      `INSERT INTO records SELECT $1, position, 'j1', 'p', '', '', body
       FROM unnest($2::text[]) WITH ORDINALITY AS given (body, position)`,
      [kind, bodies.map((body) => JSON.stringify(body))],
    );
  await insert(
    'attempt',
    attempts.map((data) => ({ data })),
  );
  await insert('job', [{ id: 'j1', tasks }]);

  const store = await openStore();
  const [outcomes] = await store.findRecords({ kind: 'outcomes', key: 'j1', order: 'oldest', limit: 1 });
  expect(JSON.parse(outcomes.body)).toEqual({ failed: '3-4,11999', cancelled: '12000-12004' });
  const latest = await store.findTaskRecords({
    kind: 'attempt',
    job: 'j1',
    tasks: [3, RAN - 1, RAN],
    before: 1e9,
  });
  expect(latest.map(({ body }) => JSON.parse(body).data)).toEqual([
    attempt(3, 'FAILED'),
    attempt(RAN - 1, 'FAILED'),
  ]);
  expect(await store.findTasksOn({ job: 'j1', node: 'b', from: 0, limit: 9 })).toEqual([3]);
});
