// A job that runs, as its script and its steps see it.
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient, JobDetail, TaskSummary } from '#client';
import { numberOfJob } from '#contracts';
import { refuse } from './messages.js';
import { defined, formatPerNode, type Variables } from './submit/variables.js';

const LOOKUP_MS = 2000;
const LOOPBACK = '127.0.0.1';

export interface AllocatedNode {
  /** The job's task there. */
  task: number;
  name: string;
  /** What stands for it in node lists. It resolves to the node's address. */
  host: string;
}

/** srun finds it, as JSON, in SLURM_BRIDGE_ALLOCATION. */
export interface Allocation {
  job: string;
  nodes: AllocatedNode[];
  /** Of each node. */
  cpus: number;
  gpus: number;
  /** The file in which its steps take turns. Absent where that cannot be reached. */
  stepLog?: string;
  /** The thread counts that Berth chose, and not the user. */
  threads?: Variables;
}

/** The node's own name, if that leads to the address that its worker gave. */
async function hostOf(name: string, address: string): Promise<string> {
  if (!isIP(address) || address === LOOPBACK) return address;
  const answers = await Promise.race([
    lookup(name, { all: true }).catch(() => []),
    sleep(LOOKUP_MS, [], { ref: false }),
  ]);
  return answers[0]?.address === address ? name : address;
}

async function nodesOf(tasks: TaskSummary[]): Promise<AllocatedNode[]> {
  const nodes = await Promise.all(
    tasks.map(async ({ index, node, address = '' }) => ({
      task: index,
      name: node ?? '',
      host: await hostOf(node ?? '', address),
    })),
  );
  // The nodes of a local cluster share an address, and Linux has millions more like it.
  for (const [at, node] of nodes.entries())
    if (node.host === LOOPBACK) node.host = `127.0.${(at + 1) >> 8}.${(at + 1) & 255}`;
  return nodes;
}

function variablesOf(
  { id, name, project, shape, spec }: JobDetail,
  first: TaskSummary,
  { nodes, cpus, gpus }: Allocation,
): Variables {
  const isArray = shape === 'array';
  const number = isArray ? first.serial : numberOfJob(id);
  const hosts = nodes.map(({ host }) => host).join();
  return defined({
    ...Object.fromEntries(
      Object.entries(spec.env ?? {}).filter(([variable]) => /^SLURM_(?!BRIDGE_)/.test(variable)),
    ),
    ...(isArray && { SLURM_ARRAY_JOB_ID: numberOfJob(id), SLURM_ARRAY_TASK_ID: first.index }),
    SLURM_CPUS_ON_NODE: cpus,
    SLURM_GPUS_ON_NODE: gpus > 0 && gpus,
    SLURM_JOB_ACCOUNT: project,
    SLURM_JOB_CPUS_PER_NODE: formatPerNode(nodes.map(() => cpus)),
    SLURM_JOB_ID: number,
    SLURM_JOBID: number,
    SLURM_JOB_NAME: name ?? id,
    SLURM_JOB_NODELIST: hosts,
    SLURM_NODELIST: hosts,
    SLURM_JOB_NUM_NODES: nodes.length,
    SLURM_NNODES: nodes.length,
    SLURM_JOB_START_TIME: Math.floor((first.startedAtMs ?? Date.now()) / 1000),
    SLURM_JOB_END_TIME:
      spec.timeoutMs && Math.floor(((first.startedAtMs ?? Date.now()) + spec.timeoutMs) / 1000),
    SLURM_RESTART_COUNT: first.attempts > 1 && first.attempts - 1,
  });
}

/** Of an array, that of one task. */
export async function readAllocation(
  client: BerthClient,
  id: string,
  task?: string,
): Promise<{ allocation: Allocation; variables: Variables }> {
  const patience = { retryForMs: Infinity };
  const job = await client.query('job.get', { job: id }, patience);
  if (job.shape === 'array' && !/^\d+$/.test(task ?? ''))
    refuse(`job ${numberOfJob(id)} is an array; name one task, as in ${numberOfJob(id)}_0`);
  const tasks: TaskSummary[] = [];
  const filter = { tasks: job.shape === 'array' ? task : undefined, limit: 1000 };
  for await (const found of client.tasks(id, filter, patience)) tasks.push(found);
  const [first] = tasks;
  if (!first || tasks.some(({ address }) => address === undefined))
    refuse(`job ${numberOfJob(id)} is not running`);
  const { cpuMillis, gpu } = job.spec.demand;
  const allocation = {
    job: id,
    nodes: await nodesOf(tasks),
    cpus: Math.max(1, Math.floor(cpuMillis / 1000)),
    gpus: gpu?.count ?? 0,
  };
  return { allocation, variables: variablesOf(job, first, allocation) };
}
