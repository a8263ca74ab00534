import { writeFileSync } from 'node:fs';
import type { Applied } from '#contracts';
import { until } from '#testing';
import { timeMs, type Figures } from '../figures.js';
import { waitedForCpuMs } from '../meters.js';
import type { Rig, Scenario } from '../rig.js';

const SIZES = [2500, 10_000];
const LAYER_WIDTH = 50;
const TASKS_FOR_A_JOB = 10;
const FOLLOWERS = ['scheduler', 'worker-gateway', 'autoscaler'];
const PROCESSES = ['gcs', ...FOLLOWERS, 'postgres', 'nats'];

const range = (length: number, start = 0): number[] => Array.from({ length }, (_, at) => start + at);

/** The parents of each job but the first, which is the root. */
const SHAPES: Record<string, (place: number, size: number) => number[]> = {
  chain: (place) => [place - 1],
  fanOut: () => [0],
  fanIn: (place, size) => (place < size ? [0] : range(size - 1, 1)),
  layers(place) {
    const layer = Math.floor((place - 1) / LAYER_WIDTH);
    return layer === 0 ? [0] : range(LAYER_WIDTH, 1 + (layer - 1) * LAYER_WIDTH);
  },
};

async function untilFollowed({ api, cluster }: Rig): Promise<void> {
  const head = await api.position();
  for (const name of FOLLOWERS) {
    const isAtHead = async (): Promise<boolean> =>
      ((await cluster.metric(name, 'berth_ledger_position')) ?? 0) >= head;
    await until(isAtHead, `${name} to reach the head`);
  }
}

/** The time until every service has followed the work, and the CPU time of the cluster and of the CLI. */
async function cost(rig: Rig, name: string, work: () => Promise<unknown>): Promise<Figures> {
  const [before, cliBefore, gcs] = [rig.cpuMs(), waitedForCpuMs(), rig.cluster.pid('gcs')];
  const wallMs = await timeMs(() => work().then(() => untilFollowed(rig)));
  const hasRestarted = rig.cluster.pid('gcs') !== gcs;
  if (hasRestarted) before.gcs = 0;
  const after = rig.cpuMs();
  const usedMs = (process: string): number => (after[process] ?? 0) - (before[process] ?? 0);
  const cliMs = hasRestarted ? 0 : waitedForCpuMs() - cliBefore;
  const clusterMs = PROCESSES.reduce((sum, process) => sum + usedMs(process), 0);
  console.error(`  ${name}: ${Math.round(wallMs)} ms, and ${clusterMs + cliMs} ms of CPU time`);
  return {
    [`${name}.wall.ms`]: wallMs,
    [`${name}.clusterCpu.ms`]: clusterMs,
    ...(cliMs > 0 && { [`${name}.cliCpu.ms`]: cliMs }),
    ...Object.fromEntries(PROCESSES.map((process) => [`${name}.cpu.${process}.ms`, usedMs(process)])),
  };
}

/** Through `berth apply`, with the root held so that nothing runs yet. Gives the ids. */
async function apply({ cluster }: Rig, shape: string, size: number): Promise<string[]> {
  const lines = range(size, 1).map((place) => {
    const parents = SHAPES[shape]?.(place, size).map((parent) => `n${parent}`) ?? [];
    return `- {kind: Job, name: n${place}, command: ["true"], after: [${parents.join(', ')}]}\n`;
  });
  const file = cluster.at('pipeline.yaml');
  writeFileSync(file, `- {kind: Job, name: n0, command: ["true"], hold: true}\n${lines.join('')}`);
  return (await cluster.json<Applied[]>('apply', '-f', file)).map(({ name }) => name);
}

async function measureShape(rig: Rig, shape: string, size: number): Promise<Figures> {
  const { client } = rig.cluster;
  const name = `${shape}.${size}`;
  let ids: string[] = [];
  const end = async (command: 'job.cancel' | 'job.release', state: string): Promise<void> => {
    await client.command(command, { job: ids[0] ?? '' });
    const other = (await client.waitForAll(ids)).find((job) => job.state !== state);
    if (other) throw new Error(`${other.id} is ${other.state}`);
  };
  const figures = {
    ...(await cost(rig, `${name}.apply`, async () => (ids = await apply(rig, shape, size)))),
    ...(await cost(rig, `${name}.restart`, () => rig.cluster.restart('gcs'))),
    ...(await cost(rig, `${name}.cancel`, () => end('job.cancel', 'CANCELLED'))),
  };
  ids = await apply(rig, shape, size);
  Object.assign(figures, await cost(rig, `${name}.run`, () => end('job.release', 'SUCCEEDED')));
  if (shape !== 'fanIn') return figures;
  const lists = range(Math.ceil(size / 1000)).map((at) => ids.slice(at * 1000, (at + 1) * 1000).join());
  const after = (): Promise<string> =>
    rig.cluster.output('run', '--detach', ...lists.flatMap((list) => ['--after', list]), '--', 'true');
  return {
    ...figures,
    ...(await cost(rig, `endedParents.${size}.submit`, async () => client.wait(await after()))),
    ...(await cost(rig, `endedParents.${size}.wait`, () => rig.cluster.output('wait', ...ids))),
  };
}

function measureEach(rig: Rig, tasks: number): Promise<Figures> {
  const { client } = rig.cluster;
  const array = { kind: 'Job' as const, command: ['true'], array: tasks };
  return cost(rig, `afterEach.${tasks}.run`, async () => {
    const { objects } = await client.apply([
      { ...array, name: 'first' },
      { ...array, afterEach: 'first' },
    ]);
    const { id, state } = await client.wait(objects[1]?.name ?? '');
    if (state !== 'SUCCEEDED') throw new Error(`${id} is ${state}`);
  });
}

export const pipelines: Scenario = {
  summary:
    'Graphs of 2,500 and 10,000 jobs on 100 nodes: berth apply, a restart of gcs, cancelling the root, and running them',
  once: true,
  async run(rig) {
    await rig.workers.grow(100, { cpu: 32 });
    // The autoscaler follows the ledger only once there is a node type.
    const resources = { cpu: 32, memory: '64Gi' };
    await rig.cluster.client.apply([
      { kind: 'NodeType', name: 'none', provider: 'local', resources, max: 0 },
    ]);
    const figures: Figures = {};
    for (const size of SIZES) {
      for (const shape of Object.keys(SHAPES)) Object.assign(figures, await measureShape(rig, shape, size));
      Object.assign(figures, await measureEach(rig, size * TASKS_FOR_A_JOB));
    }
    return figures;
  },
};
