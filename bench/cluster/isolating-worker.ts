import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import type { WorkerOptions } from '#local-cluster';
import type { Rig } from './rig.js';

/** Runs the work beside a real worker that keeps projects apart, which needs root. */
export async function withIsolatingWorker<T>(
  { cluster, api }: Rig,
  node: string,
  options: WorkerOptions,
  work: () => Promise<T>,
): Promise<T> {
  // Beside a real worker's. A home under /tmp would leave a mount point to remove in each attempt's own /tmp.
  const folder = mkdtempSync('/var/lib/berth-bench-');
  try {
    chmodSync(folder, 0o711);
    await cluster.addWorker(node, { ...options, args: ['--user', 'nobody', '--dir', folder] });
    const { isolation } = await api.call('node.get', { node });
    if (isolation !== 'isolated') throw new Error('no worker can keep projects apart here');
    return await work();
  } finally {
    await cluster.removeWorker(node);
    rmSync(folder, { recursive: true, force: true });
  }
}
