import type { Assignment } from '#contracts';
import type { Launch, WorkerSettings } from './ports.js';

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

export function launchOf(assignment: Assignment, { node }: WorkerSettings): Launch {
  const { attempt, project, command, env, secrets, cwd, workdir, devices = [] } = assignment;
  const gpus = [...new Set(devices.flatMap(({ gpuIndex }) => gpuIndex ?? []))].sort((a, b) => a - b);
  const { memoryBytes } = assignment.resources;
  const fixedEnv = {
    BERTH_JOB_ID: assignment.job,
    BERTH_PROJECT: project,
    BERTH_TASK_INDEX: String(assignment.task),
    BERTH_TASK_COUNT: String(assignment.tasks),
    BERTH_ATTEMPT: String(assignment.number),
    BERTH_NODE: node,
    BERTH_MEMORY_BYTES: String(memoryBytes),
    BERTH_DEVICES: devices.map(({ driver, pool, device }) => `${driver}/${pool}/${device}`).join(','),
    CUDA_VISIBLE_DEVICES: gpus.join(','),
    CUDA_DEVICE_ORDER: 'PCI_BUS_ID',
    ...gangVariables(assignment, gpus.length),
  };
  return { attempt, project, command, env, secrets, fixedEnv, cwd, workdir, memoryBytes };
}
