import { readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, worker: { cpu: 1 } });
const { client } = cluster;

/** When each job starts in the replay, in milliseconds. */
async function replayedStarts(...flags: string[]): Promise<Map<string, number>> {
  await cluster.output('whatif', '--starts', 'starts.csv', ...flags);
  const [, ...rows] = readFileSync(cluster.at('starts.csv'), 'utf8').trim().split('\n');
  return new Map(
    rows.map((row) => row.split(',')).map(([job, , start]) => [job!, Math.round(1000 * Number(start))]),
  );
}

it('replays a real run from the cluster or from its export, as it went or with another node', async () => {
  const gate = await client.submit({ shell: 'until [ -e open ]; do sleep 0.05; done', cwd: cluster.dir });
  await cluster.event('attempt.started', { job: gate });
  const low = await client.submit({ command: ['sleep', '0.1'] });
  const high = await client.submit({ command: ['sleep', '0.1'], priority: 1 });
  const last = await client.submit({ command: ['true'], after: low });
  writeFileSync(cluster.at('open'), '');
  await client.wait(last);
  const real = (await cluster.events('attempt.ended')).map(({ data }) => data);
  const ranMs = real.map(({ startedAtMs, endedAtMs }) => endedAtMs! - startedAtMs!);

  const starts = await replayedStarts();
  expect(real.map(({ job }) => job)).toEqual([gate, high, low, last]);
  // A machine under load makes both runs slow. Only a stall that no overhead accounts for makes the replay earlier.
  for (const [at, { job, startedAtMs }] of real.entries()) {
    expect(starts.get(job)).toBeLessThanOrEqual(startedAtMs!);
    if (at > 0) expect(starts.get(job)).toBeGreaterThan(starts.get(real[at - 1]!.job)! + ranMs[at - 1]!);
  }

  writeFileSync(cluster.at('ledger.jsonl'), await cluster.output('audit', 'export'));
  expect(await replayedStarts('--file', 'ledger.jsonl')).toEqual(starts);
  const roomier = await replayedStarts('--file', 'ledger.jsonl', '--add-nodes', 'like=local-1,count=2');
  expect(roomier.get(low)).toBeLessThan(starts.get(low)!);
});
