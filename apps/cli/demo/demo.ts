import { ClusterFolder } from '#local-cluster';
import { connectLocally } from '../connect.js';
import { dashboardLink } from '../dashboard-link.js';
import { turnToLocalCluster } from '../login/destination.js';
import { print } from '../output/print.js';
import { clearStage, SIZE, startCluster, WORKERS } from './cluster.js';
import { SPARE, startSpare } from './spare-worker.js';
import { Stage } from './stage.js';
import { Story } from './story.js';
import { teamTokens } from './teams.js';

export async function runDemo(): Promise<void> {
  await print(
    `Starting a local cluster of ${WORKERS + 1} workers. Each declares ${SIZE.standInGpus} stand-in GPUs: ` +
      'they are scheduled like real ones, but no hardware is behind them.',
  );
  const home = new ClusterFolder();
  const folder = await startCluster(home);
  if (folder !== home) await print(`The cluster in ${home.path} is yours, so the demo has its own.`);
  const client = connectLocally(folder);
  await print(`Watch it live: ${await dashboardLink(client)}`);

  const stage = new Stage(folder, client, await teamTokens(client));
  const spare = await startSpare(folder, client);
  process.once('exit', () => spare.kill('SIGINT'));
  try {
    await stage.until(`${SPARE} to join`, async () => {
      const { nodes } = await client.query('node.list', {});
      return nodes.some(({ name, state }) => name === SPARE && state === 'ALIVE');
    });
    // Only the spare worker can tell that the tasks which an earlier run lost with it are gone.
    await clearStage(client);
    await stage.berth('admin', 'nodes');
    for (const [index, [title, tell]] of new Story(stage, spare).scenes.entries()) {
      await stage.pause();
      await print(`\n${index + 1}. ${title}`);
      await tell();
    }
  } finally {
    spare.kill('SIGINT');
  }

  await print(`\nThe cluster stays up with work running and waiting, and its data is in ${folder.path}.`);
  if (folder !== home) await print(`To reach it with other commands, set BERTH_DIR=${folder.path}`);
  else await turnToLocalCluster();
  const setting = folder === home ? '' : `BERTH_DIR=${folder.path} `;
  await print(`"${setting}berth down" stops it.\nDashboard: ${await dashboardLink(client)}`);
}
