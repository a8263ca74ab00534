import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { BerthError } from '#contracts';
import {
  findNats,
  findPostgres,
  holdsWithin,
  isAlive,
  kill,
  launch,
  logTail,
  newSecret,
  rotateLog,
  signal,
  terminate,
  until,
  type ProcessId,
} from '#servers';
import type { ClusterFolder, ClusterRequest, RunningProcess } from './folder.js';
import { mainOf, SERVICE_NAMES, SMALL_HEAP } from './layout.js';
import { LocalCluster } from './local-cluster.js';
import { lockHolder } from './lock.js';
import { ReadyWait } from './ready-wait.js';
import { isOfEarlierRelease } from './release.js';
import { STOP_GRACE_MS } from './supervisor.js';

const SUPERVISOR_TRIES = 5;
/** Longer than an orderly stop can take. A supervisor that is still there then is killed. */
const SUPERVISOR_GRACE_MS = 70_000;
const WATCH_INTERVAL_MS = 250;

/** What a client or a task is given, and what the local cluster decides for itself. */
const NOT_SETTINGS =
  /^BERTH_(DIR|CACHE_DIR|URL|TOKEN|TOKEN_FILE|PROJECT|TLS_\w+|BEHIND_PROXY|HOST|PORT|DATABASE_URL|NATS_(URL|USER|PASSWORD)|(SERVICE|ADMIN)_TOKEN|JOB_ID|TASK_\w+|ATTEMPT|NODE)(_FILE)?$/;

export interface UpOptions extends Partial<
  Pick<ClusterRequest, 'workers' | 'cpu' | 'memory' | 'gpus' | 'standInGpus'>
> {
  signal?: AbortSignal;
  onDownload?(name: string): void;
  onUpgrade?(): void;
  /** Told what is awaited, once that has taken a while. */
  onWait?(news: string): void;
}

export function runningProcesses(folder: ClusterFolder): RunningProcess[] {
  return folder.read('processes')?.running.filter(isAlive) ?? [];
}

export function isUp(folder: ClusterFolder): boolean {
  return lockHolder(folder) !== undefined || runningProcesses(folder).length > 0;
}

function startSupervisor(folder: ClusterFolder): Promise<ProcessId | undefined> {
  rotateLog(folder.logFile('supervisor'));
  const env = { BERTH_CACHE_DIR: process.env.BERTH_CACHE_DIR };
  const args = [SMALL_HEAP, mainOf('supervisor'), folder.path];
  return launch({ command: process.execPath, args, env }, folder.logFile('supervisor'));
}

/** Sizes last until they are changed; settings from the environment last until the cluster stops. */
function requestOf(folder: ClusterFolder, options: UpOptions): ClusterRequest {
  const earlier = folder.read('request');
  const settings = Object.entries(process.env).flatMap(([name, value]) =>
    name.startsWith('BERTH_') && !NOT_SETTINGS.test(name) && value ? [[name, value] as const] : [],
  );
  return {
    id: newSecret(),
    workers: options.workers ?? earlier?.workers ?? 1,
    cpu: options.cpu ?? earlier?.cpu,
    memory: options.memory ?? earlier?.memory,
    gpus: options.gpus ?? earlier?.gpus,
    standInGpus: (options.workers ?? options.gpus) === undefined ? earlier?.standInGpus : options.standInGpus,
    settings: { ...(isUp(folder) && earlier?.settings), ...Object.fromEntries(settings.sort()) },
  };
}

/**
 * Makes way for a supervisor of this release, which replaces the workers once its own services answer. The earlier
 * supervisor is killed, since an orderly stop would end the tasks.
 */
async function stopEarlierRelease(folder: ClusterFolder, { onUpgrade }: UpOptions): Promise<void> {
  const services = (): RunningProcess[] =>
    runningProcesses(folder).filter(
      (one) => SERVICE_NAMES.some((name) => name === one.name) && isOfEarlierRelease(one),
    );
  const holder = lockHolder(folder);
  if (holder?.role === 'caller' || services().length === 0) return;
  onUpgrade?.();
  if (holder) await kill(holder);
  await Promise.all(services().map((service) => terminate(service, service.stopSignal, STOP_GRACE_MS)));
}

/** Starts, mends or upgrades the folder's cluster in the background, and returns when it is ready or on `signal`. */
export async function up(folder: ClusterFolder, options: UpOptions = {}): Promise<void> {
  folder.create();
  if (!isUp(folder))
    await Promise.all([
      findPostgres(folder.at('postgres'), options.onDownload),
      findNats(options.onDownload),
    ]);
  await stopEarlierRelease(folder, options);
  const earlier = folder.read('request');
  folder.write('request', requestOf(folder, options));
  try {
    await awaitAnswer(folder, options);
  } catch (error) {
    // A setting that a service refuses must not stay in force and keep that service down.
    if (earlier) folder.write('request', { ...earlier, id: newSecret() });
    throw error;
  }
}

async function awaitAnswer(folder: ClusterFolder, options: UpOptions): Promise<void> {
  const frozen = lockHolder(folder);
  if (frozen) signal(frozen, 'SIGCONT');

  const readyWait = new ReadyWait(folder, runningProcesses(folder), options.onWait);
  let supervisor: ProcessId | undefined;
  let tries = 0;
  await holdsWithin(Infinity, async () => {
    if (lockHolder(folder)) {
      // Of two requests at once the later stands, and both callers wait for it.
      const answer = folder.read('answer');
      const isCurrent = answer && answer.id === folder.read('request')?.id;
      if (isCurrent && answer.error) throw new BerthError('start-failed', answer.error);
      return options.signal?.aborted || readyWait.isOver(isCurrent ? answer.awaited : 'supervisor');
    }
    if (supervisor && isAlive(supervisor)) return readyWait.isOver('supervisor');
    if (++tries > SUPERVISOR_TRIES)
      throw new BerthError(
        'start-failed',
        `the supervisor does not start:\n${logTail(folder.logFile('supervisor'))}`,
      );
    supervisor = await startSupervisor(folder);
    return false;
  });
}

/** Returns when the cluster has stopped or on `signal`. Until then it replaces a supervisor that dies. */
export async function watch(folder: ClusterFolder, signal: AbortSignal): Promise<void> {
  let supervisor: ProcessId | undefined;
  while (!signal.aborted && isUp(folder)) {
    const starting = supervisor && isAlive(supervisor);
    if (!starting && !lockHolder(folder) && runningProcesses(folder).length > 0)
      supervisor = await startSupervisor(folder);
    await sleep(WATCH_INTERVAL_MS);
  }
}

/** Ends every process of the folder's cluster, also when its supervisor is dead, and keeps the data. */
export async function down(folder: ClusterFolder): Promise<void> {
  if (!existsSync(folder.at('lock'))) return;
  const killAtMs = performance.now() + SUPERVISOR_GRACE_MS;
  const supervisors = new Map<number, ProcessId>();
  const cluster = await until(
    () => {
      const holder = lockHolder(folder);
      if (holder?.role === 'supervisor') supervisors.set(holder.pid, holder);
      const left = [...supervisors.values()].filter(isAlive);
      for (const supervisor of left) {
        signal(supervisor, performance.now() < killAtMs ? 'SIGTERM' : 'SIGKILL');
        signal(supervisor, 'SIGCONT');
      }
      return left.length === 0 && LocalCluster.open(folder);
    },
    `the process that looks after ${folder.path} to end`,
    2 * SUPERVISOR_GRACE_MS,
  );
  await cluster.stop();
}
