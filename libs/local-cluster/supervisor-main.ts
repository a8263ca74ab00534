import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { ClusterFolder, type ClusterRequest } from './folder.js';
import { numberedWorkers } from './layout.js';
import { LocalCluster } from './local-cluster.js';

/* The background process behind `berth up`: it serves the folder's latest request until it is signalled. */

const STARTING_POLL_MS = 25;
const IDLE_POLL_MS = 100;

const folder = new ClusterFolder(process.argv[2]);
let signalled = false;
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => (signalled = true));

/** Without its folder, nobody could find the cluster to stop it. */
const shouldRun = (): boolean => !signalled && existsSync(folder.at('request.json'));

async function serve(cluster: LocalCluster, request: ClusterRequest): Promise<void> {
  const { id, workers, cpu, memory, settings } = request;
  const standInGpus = request.standInGpus ?? request.gpus;
  const isCurrent = (): boolean => shouldRun() && folder.read('request')?.id === id;
  try {
    await cluster.apply({ workers: numberedWorkers(workers, { cpu, memory, standInGpus }), env: settings });
    for (let told: string | undefined; isCurrent(); await sleep(STARTING_POLL_MS)) {
      const awaited = await cluster.supervisor.awaited();
      if (!awaited || awaited !== told) folder.write('answer', { id, awaited });
      if (!(told = awaited)) break;
    }
  } catch (error) {
    folder.write('answer', { id, error: (error as Error).message });
  }
  while (isCurrent()) await sleep(IDLE_POLL_MS);
}

const cluster = LocalCluster.open(folder, 'supervisor');
try {
  for (let request; cluster && shouldRun() && (request = folder.read('request'));)
    await serve(cluster, request);
} finally {
  await cluster?.stop();
}
process.exit();
