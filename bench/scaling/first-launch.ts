// How long after a submission a real autoscaler has committed its request: npm run bench:first-launch
import { scalingFormat, type ScalingEvent } from '#contracts';
import { TestCluster, until } from '#testing';
import { percentile } from '../cluster/figures.js';

const RUNS = 9;

async function delayMs({ client }: TestCluster, name: string): Promise<number> {
  const type = { name, provider: 'local', resources: { cpu: 1, memory: '1Gi' }, labels: { name }, max: 1 };
  await client.command('apply', { objects: [{ kind: 'NodeType', ...type, idleTimeout: '1ms' }] });
  const { head } = await client.query('scale.events', {});
  const has = async (wanted: ScalingEvent['type']): Promise<boolean> => {
    const { entries } = await client.query('scale.events', { after: head.position });
    return entries.some((entry) => scalingFormat.decode(entry).type === wanted);
  };
  const startMs = performance.now();
  await client.command('job.submit', { command: ['true'], selector: `name=${name}` });
  await until(() => has('instance.requested'));
  const tookMs = performance.now() - startMs;
  await until(() => has('instance.terminated'));
  return Math.round(tookMs);
}

const cluster = await TestCluster.start({ workers: 0 });
try {
  const delays = [];
  for (let run = 0; run < RUNS; run++) delays.push(await delayMs(cluster, `type-${run}`));
  console.table([{ runs: RUNS, 'median ms': percentile(delays, 0.5), 'worst ms': Math.max(...delays) }]);
} finally {
  await cluster.close();
}
