import type { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { ClusterFolder, down, isUp, up } from '#local-cluster';
import { connectLocally } from '../connect.js';
import { note } from '../output/print.js';

export const PROJECT = 'demo';
export const SIZE = { cpu: '8', memory: '8Gi', standInGpus: 4 };
export const WORKERS = 3;
/** Of the story's jobs and group. Any other work is someone else's, also in the demo's project. */
const OWN_NAMES = ['train', 'notebooks', 'serving', 'replicas', 'link', 'build'];
const MAX_FOLDERS = 20;

const onDownload = (name: string): void => note(`fetching ${name}, which this machine lacks`);

async function holdsOthersWork(client: BerthClient): Promise<boolean> {
  for (const work of [client.jobs({ states: ['PENDING', 'RUNNING'] }), client.groups()])
    for await (const { project, name = '' } of work)
      if (project !== PROJECT || !OWN_NAMES.includes(name)) return true;
  return false;
}

/** Only an empty folder is, or an earlier demo's in which nobody else has unfinished work. */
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
  for await (const { id } of client.jobs({ project: PROJECT, states: ['PENDING', 'RUNNING'] })) jobs.push(id);
  for (const job of jobs) await client.command('job.cancel', { job });
  for await (const { name, project } of client.groups())
    if (project === PROJECT) await client.command('group.remove', { group: name });
  for (const job of jobs) await client.wait(job);
  for await (const { name } of client.nodes({ draining: true }))
    if (/^local-\d+$/.test(name)) await client.command('node.undrain', { node: name });
}
