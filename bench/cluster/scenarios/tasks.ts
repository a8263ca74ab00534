import { type Figures, timeMs } from '../figures.js';
import { withIsolatingWorker } from '../isolating-worker.js';
import type { Rig, Scenario } from '../rig.js';

export const lifecycles: Scenario = {
  summary: 'Whole task lifecycles on 100 simulated workers',
  async run(rig) {
    await rig.workers.grow(100, { cpu: 32 });
    return rig.rate('lifecycles', 30_000, () => rig.api.run({ command: ['true'], array: 30_000 }));
  },
};

const CHAIN_JOBS = 200;
const TRUE = { command: ['/bin/true'], cpu: 1 };

async function shortTasks(rig: Rig, name: string): Promise<Figures> {
  const run = (array: number) => () => rig.api.run({ ...TRUE, array });
  // The peer's script also runs 200 before it times 3,000.
  await run(200)();
  return rig.rate(name, 3000, run(3000));
}

async function chain({ api }: Rig): Promise<Figures> {
  const objects = Array.from({ length: CHAIN_JOBS }, (_, at) => ({
    kind: 'Job' as const,
    name: `link-${at}`,
    ...TRUE,
    after: at > 0 ? [`link-${at - 1}`] : undefined,
  }));
  const tookMs = await timeMs(async () => {
    const last = (await api.call('apply', { objects })).objects.at(-1);
    await api.wait(last?.name ?? '');
  });
  return { 'chain.link.ms': tookMs / CHAIN_JOBS };
}

export const processes: Scenario = {
  summary: 'Tasks that each run /bin/true with a whole core, on one real worker of 2 cores',
  cluster: { workers: 1, worker: { cpu: 2 } },
  run: (rig) => shortTasks(rig, 'processes'),
};

export const isolated: Scenario = {
  summary: 'The same on a worker that keeps projects apart, and then a chain of 200 such jobs. Needs root',
  optional: true,
  run: (rig) =>
    withIsolatingWorker(rig, 'local-1', { cpu: 2 }, async () => ({
      ...(await shortTasks(rig, 'isolated')),
      ...(await chain(rig)),
    })),
};
