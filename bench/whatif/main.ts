// Runs a contended mix on real processes, and replays its ledger unchanged: npm run bench:whatif [-- RUNS]
import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient } from '#client';
import type { JobInput } from '#contracts';
import { LedgerHistory, outcomeOf, recordedOutcome, replay, type Outcome } from '#domain/whatif';
import { TestCluster } from '#testing';
import { seededRandom } from '../packing/random.js';

const OWNERS = { ann: 'vision', bob: 'vision', cy: 'speech', dee: 'speech', eve: 'robots' };
const SUBMISSIONS = 60;
const MEAN_GAP_MS = 500;

/** Singles of several sizes, arrays, gangs and pipelines, which ask for about twice what the nodes can do meanwhile. */
async function submitOne(client: BerthClient, project: string, random: () => number): Promise<string[]> {
  const job = (terms: Partial<JobInput>): Promise<string> =>
    client.submit({ project, command: ['sleep', (1 + 4 * random()).toFixed(2)], timeout: '20s', ...terms });
  const kind = random();
  if (kind < 0.4) return [await job({ cpu: 1 + Math.floor(4 * random()) })];
  if (kind < 0.6) return [await job({ gpu: 1 + Math.floor(2 * random()) })];
  if (kind < 0.8) return [await job({ array: 6, maxRunning: 4 })];
  if (kind < 0.9) return [await job({ gang: 3, cpu: 2 })];
  const first = await job({ array: 2 });
  const each = await job({ array: 2, afterEach: first, gpu: 1 });
  return [first, each, await job({ after: each })];
}

function meanWaitS({ tasks }: Outcome): number {
  return (
    tasks.reduce((sum, { startMs = NaN, eligibleMs = NaN }) => sum + startMs - eligibleMs, 0) /
    tasks.length /
    1000
  );
}

async function measure(seed: number): Promise<object> {
  const cluster = await TestCluster.start({ workers: 3, worker: { standInGpus: 2 } });
  try {
    const admin = cluster.client;
    await admin.apply([{ kind: 'Project', name: 'vision', weight: 2 }]);
    const owners = [];
    for (const [name, project] of Object.entries(OWNERS)) {
      const { secret } = await admin.createToken({ name, role: 'submitter', projects: [project] });
      owners.push({ project, client: cluster.clientOf(secret) });
    }
    const below = seededRandom(seed);
    const random = (): number => below(1e6) / 1e6;
    const jobs: string[] = [];
    for (let count = 0; count < SUBMISSIONS; count++) {
      const { client, project } = owners[Math.floor(random() * owners.length)] as (typeof owners)[number];
      jobs.push(...(await submitOne(client, project, random)));
      await sleep(2 * MEAN_GAP_MS * random());
    }
    await admin.waitForAll(jobs);
    const reader = new LedgerHistory();
    for await (const event of admin.events()) reader.see(event);
    const history = reader.finish();
    const recorded = recordedOutcome(history);
    const [real, replayed] = [meanWaitS(recorded), meanWaitS(outcomeOf(replay(history)))];
    const rounded = (figure: number): number => Number(figure.toFixed(2));
    return {
      tasks: recorded.tasks.length,
      'real mean wait, s': rounded(real),
      'replayed, s': rounded(replayed),
      'error %': rounded(100 * (replayed / real - 1)),
    };
  } finally {
    await cluster.close();
  }
}

const rows = [];
for (let seed = 1; seed <= Number(process.argv[2] ?? 3); seed++) rows.push(await measure(seed));
console.table(rows);
