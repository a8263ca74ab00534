import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ClusterFolder, down } from '#local-cluster';

/* Cleans up a sandbox whose test process ended without closing it. */

const [dir] = process.argv.slice(2);
if (dir) {
  await down(new ClusterFolder(join(dir, 'cluster')));
  rmSync(dir, { recursive: true, force: true });
}
