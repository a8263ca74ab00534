import { percentile, timeMs, type Figures } from '../figures.js';
import type { Scenario } from '../rig.js';

const JOBS = 10_000;
const AT_ONCE = 500;
const SAMPLES = 21;

export const squeue: Scenario = {
  summary: 'squeue as a process, from its start to its exit, over 10,000 jobs of which 3,200 run',
  once: true,
  async run({ api, workers, cluster }) {
    await workers.grow(100, { cpu: 32 });
    await cluster.output('slurm', 'install', 'bin');
    for (let first = 0; first < JOBS; first += AT_ONCE)
      await Promise.all(
        Array.from({ length: AT_ONCE }, (_, at) =>
          api.call('job.submit', {
            command: ['sleep', 'infinity'],
            name: `train-${first + at}`,
            memory: '100Mi',
            timeout: '4h',
          }),
        ),
      );
    const list = async (...args: string[]): Promise<number> =>
      (await cluster.spawn(['--noheader', ...args], { program: cluster.at('bin', 'squeue') }).output()).split(
        '\n',
      ).length - 1;
    while ((await list('--states=R')) < 3200);
    const figures: Figures = {};
    const lines = { plain: [], allStates: ['-o', '%i %t', '-t', 'all', '-u', 'admin'] };
    for (const [name, args] of Object.entries(lines)) {
      const samples: number[] = [];
      while (samples.length < SAMPLES)
        samples.push(
          await timeMs(async () => {
            if ((await list(...args)) !== JOBS) throw new Error('squeue did not list every job');
          }),
        );
      figures[`squeue.${name}.p50.ms`] = percentile(samples, 0.5);
      figures[`squeue.${name}.max.ms`] = Math.max(...samples);
    }
    return figures;
  },
};
