import { THREAD_COUNTS } from '#client';
import { type Assignment, fillOutputPattern, type Row, RowFiller } from '#contracts';
import { cudaEntries, openGpusOf } from './gpu-names.js';
import type { AssignedGpu, Launch, WorkerSettings } from './ports.js';

function gangVariables({ leader, task, tasks }: Assignment, gpuCount: number): Record<string, string> {
  if (!leader) return {};
  return {
    BERTH_RANK: String(task),
    BERTH_GANG_SIZE: String(tasks),
    BERTH_LEADER_ADDRESS: leader.address,
    BERTH_LEADER_PORT: String(leader.port),
    // torchrun reads each of its options from a PET_ variable.
    PET_NNODES: String(tasks),
    PET_NODE_RANK: String(task),
    PET_NPROC_PER_NODE: String(Math.max(1, gpuCount)),
    PET_MASTER_ADDR: leader.address,
    PET_MASTER_PORT: String(leader.port),
  };
}

function assignedGpus({ devices = [] }: Assignment): Launch['gpus'] {
  const gpus = new Map<string, AssignedGpu>();
  for (const { gpuUuid: uuid, shared } of devices) if (uuid) gpus.set(uuid, { uuid, shared });
  return gpus.size > 0 ? [...gpus.values()] : undefined;
}

function outputFilesOf({ output, job, task, number, node }: Assignment, row?: Row): Launch['outputFiles'] {
  if (output === undefined) return undefined;
  const fileOf = (stream: string): string =>
    fillOutputPattern(output, { job, task, attempt: number, node, stream }, row);
  return { stdout: fileOf('stdout'), stderr: fileOf('stderr') };
}

/** A word of a command or of its shell line, such as `.venv/bin/torchrun`. */
const TORCHRUN = /\btorchrun\b|\btorch\.distributed\.(run|launch)\b/;
const TORCHRUN_PROCESSES = /--nproc[-_]per[-_]node[= ](\S+)/;
/** NumExpr prints an error for more. */
const MAX_NUMEXPR_THREADS = 64;

/** A task with several GPUs nearly always runs a process on each, and those share its cores. */
function threadsOf({ command, env, leader }: Assignment, cpus: number, gpuCount: number): number {
  const asked =
    TORCHRUN_PROCESSES.exec(command.join(' '))?.[1] ?? (leader ? undefined : env?.PET_NPROC_PER_NODE);
  // torchrun also takes `auto`, `cpu` and `gpu`. At worst that is a process for each core.
  const processes = asked === undefined ? gpuCount || 1 : Number(asked) || gpuCount || cpus;
  return Math.max(1, Math.floor(cpus / processes));
}

function defaultsOf(assignment: Assignment, cpus: number, gpuCount: number): Record<string, string> {
  const { command, leader, pty } = assignment;
  const threads = threadsOf(assignment, cpus, gpuCount);
  const mayRunTorchrun = gpuCount > 0 || command.some((word) => TORCHRUN.test(word));
  const defaults: Record<string, string> = { PYTHONUNBUFFERED: '1' };
  for (const name of THREAD_COUNTS) defaults[name] = String(threads);
  defaults.NUMEXPR_NUM_THREADS = String(Math.min(threads, MAX_NUMEXPR_THREADS));
  if (pty) defaults.TERM = 'xterm-256color';
  if (!leader && mayRunTorchrun) defaults.PET_NPROC_PER_NODE = String(Math.max(1, gpuCount));
  return defaults;
}

function filled(assignment: Assignment, filler: RowFiller): Assignment {
  const { command, env } = assignment;
  return { ...assignment, command: filler.command(command), env: env && filler.env(env) };
}

/** Throws if the values of a sweep's `row` cannot be put in. */
export function launchOf(
  assigned: Assignment,
  { node, offer, callbackEnv }: WorkerSettings,
  row?: Row,
): Launch {
  const filler = row && new RowFiller(row);
  const assignment = filler ? filled(assigned, filler) : assigned;
  const { attempt, project, command, env, secrets, cwd, workdir, devices = [] } = assignment;
  const openGpus = openGpusOf(assignment, offer);
  const gpus = cudaEntries(openGpus?.own ?? []);
  const { cpuMillis, memoryBytes } = assignment.resources;
  const cpus = Math.max(1, Math.floor(cpuMillis / 1000));
  const defaultEnv = defaultsOf(assignment, cpus, gpus.length);
  const fixedEnv = {
    BERTH_JOB_ID: assignment.job,
    BERTH_PROJECT: project,
    BERTH_TASK_INDEX: String(assignment.task),
    BERTH_TASK_COUNT: String(assignment.tasks),
    BERTH_ATTEMPT: String(assignment.number),
    BERTH_NODE: node,
    BERTH_CPUS: String(cpus),
    BERTH_MEMORY_BYTES: String(memoryBytes),
    BERTH_DEVICES: devices.map(({ driver, pool, device }) => `${driver}/${pool}/${device}`).join(','),
    CUDA_VISIBLE_DEVICES: gpus.join(','),
    CUDA_DEVICE_ORDER: 'PCI_BUS_ID',
    ...gangVariables(assignment, gpus.length),
    ...(assignment.jobToken && { ...callbackEnv, BERTH_JOB_TOKEN: assignment.jobToken }),
    ...filler?.variables(),
  };
  const { environment, toolchain, results, collect, stdin, pty, port } = assignment;
  return {
    attempt,
    project,
    array: assignment.queue && assignment.job,
    account: assignment.account,
    command,
    image: assignment.image,
    cwd,
    cpuMillis,
    memoryBytes,
    defaultEnv,
    environment,
    toolchain,
    env,
    secrets,
    fixedEnv,
    workdir,
    results,
    collect,
    gpus: assignedGpus(assignment),
    openGpus,
    outputFiles: outputFilesOf(assignment, row),
    stdin,
    pty,
    port,
  };
}
