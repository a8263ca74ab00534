import type { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { ClusterFolder, down, isUp, up } from '#local-cluster';
import { connectLocally } from '../connect.js';
import { note } from '../output/print.js';
import { isTeamOwner, isTeamProject } from './teams.js';

export const SIZE = { cpu: '8', memory: '8Gi', standInGpus: 4 };
export const WORKERS = 3;
/** What the demo of an earlier release leaves running, in the project `demo`. */
const EARLIER_NAMES = ['notebooks', 'serving', 'replicas'];
const MAX_FOLDERS = 20;

const onDownload = (name: string): void => note(`fetching ${name}, which this machine lacks`);

async function holdsOthersWork(client: BerthClient): Promise<boolean> {
  for (const work of [client.jobs({ states: ['PENDING', 'RUNNING'] }), client.groups()])
    for await (const { owner, project, name = '' } of work)
      if (!isTeamOwner(owner) && !(project === 'demo' && EARLIER_NAMES.includes(name))) return true;
  for await (const event of client.events({ types: ['project.applied'] }))
    if (event.type === 'project.applied' && !isTeamProject(event.data.object)) return true;
  return false;
}

/** Only an empty folder is, or an earlier demo's in which nobody else has unfinished work or has applied a Project. */
async function isFree(folder: ClusterFolder): Promise<boolean> {
  const earlier = folder.read('request');
  if (!earlier && !folder.read('cluster')) return true;
  if (!earlier?.standInGpus) return false;
  if (isUp(folder)) return !(await holdsOthersWork(connectLocally(folder)));
  // Without workers, a look at the queue starts nothing.
  await up(folder, { ...SIZE, workers: 0, onDownload, onWait: note });
  if (!(await holdsOthersWork(connectLocally(folder)))) return true;
  await down(folder);
  folder.write('request', earlier);
  return false;
}

/** Starts the demo's cluster in `home` if that is free, or else in a folder inside it. */
export async function startCluster(home: ClusterFolder): Promise<ClusterFolder> {
  for (let count = 0; count < MAX_FOLDERS; count++) {
    const folder = count === 0 ? home : new ClusterFolder(home.at(count === 1 ? 'demo' : `demo-${count}`));
    if (!(await isFree(folder))) continue;
    const wasUp = isUp(folder);
    await up(folder, { ...SIZE, workers: WORKERS, onDownload, onWait: note }).catch(
      async (error: unknown) => {
        if (!wasUp) await down(folder);
        throw error;
      },
    );
    return folder;
  }
  throw new BerthError('name-taken', `BERTH_DIR: every demo folder in ${home.path} is in use; name another`);
}

/** Ends what an earlier run left to explore, or was interrupted in. */
export async function clearStage(client: BerthClient): Promise<void> {
  const jobs = [];
  for await (const { id, owner, project } of client.jobs({ states: ['PENDING', 'RUNNING'] }))
    if (isTeamOwner(owner) || project === 'demo') jobs.push(id);
  for (const job of jobs) await client.command('job.cancel', { job });
  for await (const { name, owner, project } of client.groups())
    if (isTeamOwner(owner) || project === 'demo') await client.command('group.remove', { group: name });
  for (const job of jobs) await client.wait(job);
  for await (const { name } of client.nodes({ draining: true }))
    if (/^local-\d+$/.test(name)) await client.command('node.undrain', { node: name });
}
