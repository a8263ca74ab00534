import { expect, it } from 'vitest';
import { ownCluster } from '../use-cluster.js';
import { Site, WORKERS } from './site.js';

it('a step goes on through restarts of gcs, the gateway and both workers, and loses no byte', async () => {
  const cluster = await ownCluster({ replicas: { autoscaler: 0 }, workers: WORKERS });
  await cluster.output('slurm', 'install', 'bin');
  const site = new Site(cluster);
  const victims = [['gcs'], ['worker-gateway', 'gpu-1', 'gpu-2']];
  // The input never rests, so some is on its way at each restart.
  const input = victims
    .map((_, at) => `until [ -e ${at} ]; do seq 5000; sleep 0.02; done; echo mark-${at}`)
    .join('; ');
  const job = await site.submit(
    '-N 2 -o out',
    `(echo start; ${input}) | tee sent | srun -l sh -c 'cat; exit $SLURM_PROCID' >got`,
  );
  await site.sees('got', /1: start/);
  for (const [at, names] of victims.entries()) {
    for (const name of names) await cluster.kill(name);
    await cluster.ready();
    site.write(String(at), '');
    await site.sees('got', new RegExp(`1: mark-${at}`));
  }
  await site.ended(job);
  expect(site.read('out')).toMatch(/^srun: error: gpu-\d: task 1: Exited with exit code 1$/m);
  await site.output('for rank in 0 1; do sed -n "s/^$rank: //p" got | cmp - sent || exit; done');
  expect(await cluster.events('attempt.placed')).toHaveLength(2);
  await cluster.verify();
});
