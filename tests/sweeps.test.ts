import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { tableOf } from '#client';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, worker: { cpu: 8 } });
const { client } = cluster;

const save = (name, text) => writeFileSync(cluster.at(name), text);
const linesOf = (text) => text.trim().split('\n').sort();

/** What each task printed, by index. */
async function outputs(job) {
  const byTask = {};
  for await (const { task, data } of client.logs(job, { follow: true }))
    byTask[task] = (byTask[task] ?? '') + Buffer.from(data).toString();
  return byTask;
}

it('runs a task for each line of its input, and never runs a line', async () => {
  const lines = ['a, b.txt', '$(touch ran)', "it's; touch ran", '* {}'];
  const line = `printf '<%s>\\n' {}"|{}|"'{}'`;
  const run = cluster.spawn(['run', '--each', '-', '--prefix', '--shell', line], {
    input: lines.join('\r\n'),
  });

  const printed = linesOf(await run.output()).map((each) => each.replace(/^\D*(\d)[^<]*/, '$1'));
  expect(printed).toEqual(lines.map((each, index) => `${index}<${each}|${each}|${each}>`));
  expect(existsSync(cluster.at('ran'))).toBe(false);
});

it('multiplies a table by a grid, selects rows, and fills variables and output files', async () => {
  save('rows.csv', 'name;PATH\nann;/nowhere\nbob;{seed}\n');
  const flags = ['--each', 'rows.csv', '--grid', 'seed=08..10', '--array', '1,3-4', '--env', 'WHO={name}'];
  const command = ['--', 'sh', '-c', 'echo $WHO $BERTH_PARAM_SEED "$1" | cat', 'sh', '{path}'];
  const planned = await cluster.json('run', '--dry-run', '--json', ...flags, ...command);
  const job = await cluster.output('run', '-d', '--output', 'logs/{name}-{seed}', ...flags, ...command);

  expect(await outputs(job)).toEqual({ 1: 'ann 09 /nowhere\n', 3: 'bob 08 {seed}\n', 4: 'bob 09 {seed}\n' });
  expect(readdirSync(cluster.at('logs'))).toEqual(['ann-09', 'bob-08', 'bob-09']);
  expect([...(await client.parameters(job, [4, 1, 3]))]).toEqual(
    planned.map(({ index, parameters }) => [index, parameters]),
  );
});

it('leaves the braces of other jobs, and refuses data that a sweep cannot read', async () => {
  const plain = await client.submit({ command: ['echo', '{}', '{{x}}'] });
  expect(await outputs(plain)).toEqual({ 0: '{} {{x}}\n' });
  expect((await client.parameters(plain, [0])).size).toBe(0);

  const fed = await cluster.spawn(['run', '--grid', 'k=1', '--', 'cat'], { input: 'data' }).done;
  expect([fed.code === 0, fed.stderr]).toEqual([false, expect.stringContaining('a sweep')]);
});

it('applies sweeps that follow each other index by index', async () => {
  save('inputs.txt', 'x\ny\n');
  save(
    'pipeline.yaml',
    `- {kind: Job, name: make, each: inputs.txt, shell: 'echo {} > made-{}'}
- {kind: Job, name: use, afterEach: [make], each: [{of: x, n: 0.10}, {of: y, n: 1e-3}], shell: 'echo {n} $(cat made-{of})'}`,
  );
  await cluster.output('apply', '-f', 'pipeline.yaml');
  const [use] = (await client.query('job.list', { search: 'use' })).jobs.filter(({ name }) => name === 'use');
  expect(await outputs(use.id)).toEqual({ 0: '0.10 x\n', 1: '1e-3 y\n' });
});

it('throttles a sweep, stops it at its limit of failures, and retries it with the same rows', async () => {
  const line = 'mkdir alone || exit 9; echo {n} >> started; rmdir alone; [ -e mended ] || [ {n} = 10 ]';
  const flags = ['--grid', 'n=10..14', '--max-running', '1', '--max-failures', '2'];
  const job = await cluster.output('run', '-d', ...flags, '--shell', line);
  expect((await client.wait(job)).tasks).toMatchObject({ succeeded: 1, failed: 2, cancelled: 2 });
  expect(await cluster.events('attempt.ended', { job, exitCode: 1 })).toHaveLength(2);

  save('mended', '');
  const retry = await client.wait(await cluster.output('retry', job));
  expect(retry.state).toBe('SUCCEEDED');
  expect(linesOf(readFileSync(cluster.at('started'), 'utf8'))).toEqual('10 11 11 12 12 13 14'.split(' '));
});

it('keeps a large table out of the ledger, for its project alone, through a restart of everything', async () => {
  const valueOf = (row) => createHash('sha256').update(String(row)).digest('hex').repeat(14);
  const each = Array.from({ length: 5000 }, (_, row) => valueOf(row));
  const job = await client.submit({ command: ['echo', '{}'], each, array: '0,2500,4999', hold: true });
  const [submitted] = await cluster.events('job.submitted', { job });
  expect(JSON.stringify(submitted)).not.toContain(each[0]);

  const scattered = Array.from({ length: 1250 }, (_, at) => at * 4);
  const rows = await client.parameters(job, scattered);
  expect(scattered.filter((row) => rows.get(row)?.[''] !== each[row])).toEqual([]);
  const { secret } = await client.createToken({ name: 'other', role: 'submitter', projects: ['other'] });
  await expect(cluster.clientOf(secret).parameters(job, [0])).rejects.toMatchObject({ code: 'unknown-job' });

  await Promise.all(['gcs', 'worker-gateway', 'local-1'].map((name) => cluster.restart(name)));
  await client.command('job.release', { job });
  expect(await outputs(job)).toEqual({ 0: `${each[0]}\n`, 2500: `${each[2500]}\n`, 4999: `${each[4999]}\n` });
});

it('refuses a job that misdescribes its table, and a table that is malformed', async () => {
  const parameters = await client.uploadParameters(tableOf({ grid: { k: '1..3' } }));
  const submit = (change) => client.submit({ command: ['true'], parameters: { ...parameters, ...change } });
  await expect(submit({ rows: 4 })).rejects.toThrow('parameters.rows: must be 3');
  await expect(submit({ columns: ['j'] })).rejects.toThrow('parameters.columns: differ');
  await expect(submit({ digest: '0'.repeat(64) })).rejects.toMatchObject({ code: 'unknown-parameters' });

  const malformed = { encode: () => Buffer.from('["k"]\n[1]\n') };
  await expect(client.uploadParameters(malformed)).rejects.toThrow('line 2: expected an array of strings');
});
