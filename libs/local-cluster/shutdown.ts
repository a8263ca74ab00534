import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import {
  descendantsOf,
  kill,
  killPostgresOf,
  listProcesses,
  processesWith,
  terminate,
  until,
  type ProcessEntry,
  type ProcessId,
} from '#servers';
import type { ClusterFolder, RunningProcess } from './folder.js';
import { mainOf } from './layout.js';
import { STOP_GRACE_MS } from './supervisor.js';

/** Every process of a cluster inherits it, so even an orphan can be told from other people's processes. */
export const MARK = 'LOCAL_BERTH_CLUSTER';

export function markOf(folder: ClusterFolder): string {
  return createHash('sha256').update(realpathSync(folder.path)).digest('hex').slice(0, 16);
}

const isAutoscaler = ({ name }: RunningProcess): boolean => /^autoscaler(-\d+)?$/.test(name);
const isServer = ({ name }: RunningProcess): boolean => /^(postgres|nats(-\d+)?)$/.test(name);
const isWorker = ({ commandLine }: ProcessEntry): boolean =>
  commandLine.startsWith(`${process.execPath} ${mainOf('worker')} `);

/** A task's keeper has no environment and outlives a killed worker, but names that worker's lock file. */
function keepersOf(folder: ClusterFolder): ProcessEntry[] {
  return listProcesses().filter(
    ({ commandLine }) =>
      /^(berth-keeper|\S+\/perl -e) /.test(commandLine) &&
      ['workers', 'instances'].some((name) => commandLine.includes(` ${folder.at(name)}/`)),
  );
}

/**
 * Ends every process of a cluster. The autoscaler goes first, so that it launches nothing more, and workers
 * go while the control plane can still record how their tasks ended. Whatever is left then is killed.
 */
export async function shutDown(
  folder: ClusterFolder,
  mark: string,
  running: RunningProcess[],
  graceMs = STOP_GRACE_MS,
): Promise<void> {
  // Postgres always gets its time: killed, it would leave a shared memory segment behind.
  const stop = (processes: RunningProcess[]): Promise<unknown> =>
    Promise.all(
      processes.map((one) =>
        terminate(one, one.stopSignal, one.name === 'postgres' ? STOP_GRACE_MS : graceMs),
      ),
    );
  const notThis = ({ pid }: ProcessId): boolean => pid !== process.pid;
  const marked = (): ProcessEntry[] => processesWith(MARK, mark).filter(notThis);
  const keepers = keepersOf(folder);
  const offspring = [...keepers, ...descendantsOf([...running, ...keepers, ...marked()])].filter(notThis);
  await stop(running.filter(isAutoscaler));

  const workers = new Map<number, ProcessId>();
  const own = running.filter((one) => one.stopSignal === 'SIGINT' && !isServer(one));
  for (const worker of [...own, ...offspring.filter(isWorker), ...marked().filter(isWorker)])
    workers.set(worker.pid, worker);
  await Promise.all([...workers.values()].map((worker) => terminate(worker, 'SIGINT', graceMs)));

  await stop(running.filter((one) => !isServer(one)));
  await stop(running);
  await killPostgresOf(folder.at('postgres'));
  await Promise.all(offspring.map(kill));
  await until(async () => (await Promise.all(marked().map(kill))).length === 0, 'the last tasks to end');
}
