// What a task of a step is started with: srun's own environment, less what describes srun's machine.
import { hostname } from 'node:os';
import type { Allocation } from '../allocation.js';
import type { Options } from '../options/getopt.js';
import { defined, exportsOf, formatPerNode, type Variables } from '../submit/variables.js';
import type { Share, StepRequest, StepTask } from './layout.js';

/** These are as the job's task on that node has them. */
const OF_THE_NODE = [
  'BERTH_*',
  'CUDA_VISIBLE_DEVICES',
  'NVIDIA_VISIBLE_DEVICES',
  'CUDA_DEVICE_ORDER',
  'USER',
  'LOGNAME',
];
/** task.bash keeps ours only if it can write there. */
const FOLDERS = ['HOME', 'TMPDIR', 'XDG_RUNTIME_DIR'];
const OF_THIS_MACHINE =
  /^(BERTH_.*|HOSTNAME|PWD|OLDPWD|DISPLAY|XAUTHORITY|SSH_(AUTH_SOCK|TTY)|TMUX(_PANE)?|SLURM_STEP_GPUS)$/;

export interface Step {
  id: number;
  allocation: Allocation;
  request: StepRequest;
  shares: Share[];
  tasks: StepTask[];
}

/** Berth's thread counts are for all of a node's cores, and a task has only its own. */
function threadsOf(env: Variables, { allocation, request }: Step): Variables {
  const chosen = Object.entries(allocation.threads ?? {}).flatMap(([name, count]) =>
    env[name] === count ? name : [],
  );
  const names = env.OMP_NUM_THREADS ? chosen : ['OMP_NUM_THREADS', ...chosen];
  return Object.fromEntries(names.map((name) => [name, String(request.threads)]));
}

/** The same for all its tasks. */
export function stepVariablesOf(options: Options, env: Variables, step: Step): Variables {
  const { id, allocation, request, shares, tasks } = step;
  const { all, named } = exportsOf(options);
  const passes = (name: string): boolean =>
    (all || name.startsWith('SLURM_')) && !OF_THIS_MACHINE.test(name) && !OF_THE_NODE.includes(name);
  const chosen = { ...Object.fromEntries(Object.entries(env).filter(([name]) => passes(name))), ...named };
  const perNode = formatPerNode(shares.map((share) => share.tasks));
  return defined({
    ...chosen,
    ...threadsOf(chosen, step),
    ...Object.fromEntries(
      FOLDERS.flatMap((name) => [
        [name, undefined],
        [`SLURM_BRIDGE_${name}`, chosen[name]],
      ]),
    ),
    ...(!options.has('preserve-env') && {
      SLURM_NNODES: shares.length,
      SLURM_NPROCS: tasks.length,
      SLURM_NTASKS: tasks.length,
      SLURM_TASKS_PER_NODE: perNode,
    }),
    ...(options.has('cpus-per-task') && { SLURM_CPUS_PER_TASK: request.cpusPerTask }),
    ...(options.has('ntasks-per-node') && { SLURM_NTASKS_PER_NODE: options.text('ntasks-per-node') }),
    ...(options.text('job-name') && { SLURM_JOB_NAME: options.text('job-name') }),
    // A step that a task starts runs within what that task's own step has taken.
    SLURM_BRIDGE_ALLOCATION: JSON.stringify({ ...allocation, stepLog: undefined }),
    SLURM_SRUN_COMM_HOST: env.SLURMD_NODENAME ?? hostname(),
    SLURM_LAUNCH_NODE_IPADDR: env.SLURMD_NODENAME ?? hostname(),
    SLURM_STEP_ID: id,
    SLURM_STEPID: id,
    SLURM_STEP_NODELIST: shares.map(({ node }) => allocation.nodes[node]?.host).join(),
    SLURM_STEP_NUM_NODES: shares.length,
    SLURM_STEP_NUM_TASKS: tasks.length,
    SLURM_STEP_TASKS_PER_NODE: perNode,
  });
}

export function taskVariablesOf(
  { allocation, tasks }: Step,
  { rank, nodeId, localId, share, gpus }: StepTask,
): Variables {
  const node = allocation.nodes[share.node];
  return defined({
    SLURM_BRIDGE_GPUS: gpus?.join(' '),
    SLURM_BRIDGE_NODE: node?.name,
    SLURMD_NODENAME: node?.host,
    SLURM_GPUS_ON_NODE: gpus && share.gpus.length,
    SLURM_GTIDS: tasks.flatMap((other) => (other.nodeId === nodeId ? other.rank : [])).join(),
    SLURM_LOCALID: localId,
    SLURM_NODEID: nodeId,
    SLURM_PROCID: rank,
  });
}

/** In the form that a command beside a task takes. */
export function environmentOf(variables: Variables): string[] {
  return [...OF_THE_NODE, ...FOLDERS, 'PATH', ...Object.entries(variables).map((pair) => pair.join('='))];
}
