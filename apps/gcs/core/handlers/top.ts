// The ledger says what runs, and the nodes are asked what it uses. Nothing is measured or sent while nobody asks.
import type { Checked, DeviceGrant, Input, NodeReadings, RunningTask } from '#contracts';
import { type Attempt, type Cluster, holdsRoom, nodeNamed, unknownJob } from '#domain/cluster';
import { projectFor, sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { first, pageOf } from '../paging.js';
import { liveJob } from './jobs.js';

interface Candidate {
  task: RunningTask;
  position: number;
  /** Absent if its node cannot have anything to say. */
  gateway: string | undefined;
}

const isGpu = ({ gpuIndex, gpuUuid }: DeviceGrant): boolean => (gpuIndex ?? gpuUuid) !== undefined;

function reservationOf(cluster: Cluster, { placed, node }: Attempt): RunningTask['reserved'] {
  const { cpuMillis, memoryBytes } = placed.resources;
  const grants = placed.devices?.filter(isGpu);
  if (!grants?.length) return { cpuMillis, memoryBytes };
  const gpus = cluster.devices.gpusOn(node);
  let [gpuMillis, gpuMemoryBytes] = [0, 0];
  for (const { gpuIndex, shareMillis = 1000, consumed, adminAccess } of grants) {
    if (adminAccess) continue;
    const cardBytes = consumed ? undefined : gpus.find(({ index }) => index === gpuIndex)?.memoryBytes;
    gpuMillis += shareMillis;
    // One that is not known makes the sum unknown.
    gpuMemoryBytes += ((cardBytes ?? NaN) * shareMillis) / 1000;
  }
  return { cpuMillis, memoryBytes, gpuMillis, gpuMemoryBytes: Math.round(gpuMemoryBytes) || undefined };
}

function candidateOf(cluster: Cluster, attempt: Attempt): Candidate {
  const { job, node, placed, position, startedAtMs, lost } = attempt;
  const task: RunningTask = {
    ...{ job: job.id, jobName: job.spec.name, project: job.project, owner: job.owner },
    ...{ task: placed.task, attempt: attempt.id, node: node.name, startedAtMs },
    reserved: reservationOf(cluster, attempt),
    unknown: lost && 'lost',
  };
  return { task, position, gateway: lost ? undefined : node.registration.gateway };
}

/** In the order of their placement, and one more than the limit if there are more. */
function findRunning({ caller }: Call, cluster: Cluster, filter: Checked<'top'>): Candidate[] {
  const { project, owner, withGpus, after = 0, limit } = filter;
  const jobs = filter.jobs && new Set(filter.jobs);
  const node = filter.node === undefined ? undefined : nodeNamed(cluster, filter.node);
  if (project !== undefined) projectFor(caller, project);
  const matches = (attempt: Attempt): boolean =>
    attempt.position > after &&
    holdsRoom(attempt) &&
    sees(caller, attempt.job) &&
    (!jobs || jobs.has(attempt.job.id)) &&
    (!withGpus || !!attempt.placed.devices?.some(isGpu)) &&
    (!node || attempt.node === node) &&
    (project === undefined || attempt.job.project === project) &&
    (owner === undefined || attempt.job.owner === owner);
  return first(cluster.attempts.values(), limit + 1, matches).map((each) => candidateOf(cluster, each));
}

async function requireEnded({ term, caller }: Call, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  const filter = { keys: ids, projects: caller.projects, order: 'oldest', limit: ids.length } as const;
  const ended = new Set((await term.readModel.jobs(filter)).map(({ id }) => id));
  const unknown = ids.find((id) => !ended.has(id));
  if (unknown) unknownJob(unknown);
}

/** By node. One whose gateway does not answer is absent. */
async function askNodes({ term }: Call, candidates: Candidate[]): Promise<Map<string, NodeReadings>> {
  const byGateway = new Map<string, Map<string, Input<'gateway.measure'>['nodes'][number]>>();
  for (const { gateway, task } of candidates) {
    if (gateway === undefined) continue;
    const nodes = byGateway.get(gateway) ?? new Map();
    const asked = nodes.get(task.node) ?? { node: task.node, attempts: [] };
    asked.attempts.push(task.attempt);
    byGateway.set(gateway, nodes.set(task.node, asked));
  }
  const answers = await Promise.all(
    Array.from(byGateway, ([gateway, nodes]) =>
      term.ports.advise('gateway.measure', { gateway, nodes: [...nodes.values()] }),
    ),
  );
  return new Map(answers.flatMap((answer) => answer?.nodes ?? []).map((each) => [each.node, each]));
}

async function measure(call: Call, candidates: Candidate[]): Promise<RunningTask[]> {
  const nodes = await askNodes(call, candidates);
  const readings = new Map(
    [...nodes.values()].flatMap(({ readings }) => readings.map(({ attempt, ...used }) => [attempt, used])),
  );
  return candidates.map(({ task }) => {
    if (task.unknown) return task;
    const [node, used] = [nodes.get(task.node), readings.get(task.attempt)];
    if (used) return { ...task, used };
    return { ...task, unknown: node ? (node.silence ?? 'no-process') : 'no-answer' };
  });
}

export const topHandlers: Handlers<'top'> = {
  async top(filter, call) {
    const { candidates, notLive } = await call.read((cluster) => ({
      candidates: findRunning(call, cluster, filter),
      notLive: filter.jobs?.filter((id) => !liveJob(call, cluster, id)) ?? [],
    }));
    await requireEnded(call, notLive);
    const { items, next } = pageOf(candidates, filter.limit, ({ position }) => position);
    return { tasks: await measure(call, items), next };
  },
};
