import type { Scenario } from '../rig.js';

export const lifecycles: Scenario = {
  summary: 'Whole task lifecycles on 100 simulated workers',
  async run(rig) {
    await rig.workers.grow(100, { cpu: 32 });
    return rig.rate('lifecycles', 30_000, () => rig.api.run({ command: ['true'], array: 30_000 }));
  },
};

export const processes: Scenario = {
  summary: 'Tasks that each run /bin/true on one real worker of 2 cores',
  cluster: { workers: 1, worker: { cpu: 2 } },
  async run(rig) {
    const run = (array: number, cpu: number) => () => rig.api.run({ command: ['/bin/true'], array, cpu });
    const figures = {};
    for (const [name, cpu] of Object.entries({ wholeCore: 1, smallShare: 0.02 })) {
      await run(200, cpu)();
      Object.assign(figures, await rig.rate(`processes.${name}`, 3000, run(3000, cpu)));
    }
    return figures;
  },
};
