import { setTimeout as sleep } from 'node:timers/promises';
import { TestCluster } from '#testing';
import { REPLICAS } from './trial.js';

const ROUNDS = 10;
const TARGET_MS = 3000;

/** Times, from each kill -9 of the leading gcs, the success of a command that a default client sends just then. */
export async function timeFailovers(): Promise<string[]> {
  const cluster = await TestCluster.start({ replicas: REPLICAS });
  const { client } = cluster;
  const times: number[] = [];
  try {
    for (let round = 0; round < ROUNDS; round++) {
      const leader = await cluster.leader();
      await client.wait(await client.submit({ command: ['true'] }));
      // Each round meets the lease at another point between two renewals.
      await sleep(round * 47);
      const killedAtMs = performance.now();
      await cluster.kill(leader, { restart: false });
      await client.submit({ command: ['true'] });
      times.push(Math.round(performance.now() - killedAtMs));
      console.log(`kill -9 ${leader}: a command succeeded after ${times.at(-1)} ms`);
      await cluster.restart(leader);
    }
    await cluster.verify();
  } finally {
    await cluster.close();
  }
  times.sort((a, b) => a - b);
  console.log(`failover: median ${times[ROUNDS / 2]} ms, slowest ${times.at(-1)} ms, target ${TARGET_MS} ms`);
  return times.filter((timeMs) => timeMs > TARGET_MS).map((timeMs) => `a failover took ${timeMs} ms`);
}
