// Fair shares and lending, in virtual time: npm run bench:sharing [-- HELIOS_SLICE.csv]
import { resolve } from 'node:path';
import { lend } from './helios.js';
import { saturate, type Saturation } from './saturation.js';
import { GPUS_PER_NODE } from './workload.js';

const PROJECTS = 20;
const TOLERANCE = 0.03;
const CASES: (Omit<Saturation, 'projects' | 'seed'> & { seeds: number[] })[] = [
  { nodes: 32, days: 7, longestHours: 4, mostGpus: 1, seeds: [1] },
  { nodes: 64, days: 2, longestHours: 0.5, mostGpus: 8, seeds: [1] },
  { nodes: 16, days: 7, longestHours: 4, mostGpus: 8, seeds: [1, 2, 3] },
];

const percent = (share: number): number => Number((100 * share).toFixed(2));

function fairness({ seeds, ...setUp }: (typeof CASES)[number]): object {
  const runs = seeds.map((seed) => {
    const run = saturate({ ...setUp, projects: PROJECTS, seed });
    const errors = run.projects.map(({ error }) => (100 * error).toFixed(1)).join(' ');
    console.error(`${setUp.nodes} nodes, ${run.jobs} jobs, seed ${seed}; errors by weight, %: ${errors}`);
    return run;
  });
  const projects = runs.flatMap((run) => run.projects);
  const worst = projects.reduce((a, b) => (Math.abs(b.error) > Math.abs(a.error) ? b : a));
  return {
    GPUs: setUp.nodes * GPUS_PER_NODE,
    days: setUp.days,
    'longest job, h': setUp.longestHours,
    'half-life, d': setUp.halfLifeDays ?? 'default',
    'least used %': percent(Math.min(...runs.map(({ gpuUtilisation }) => gpuUtilisation))),
    'within 3%': `${projects.filter(({ error }) => Math.abs(error) <= TOLERANCE).length} of ${projects.length}`,
    'worst %': percent(worst.error),
    'its weight': worst.weight,
    'worst, % of all time': percent(Math.max(...projects.map(({ due, error }) => Math.abs(due * error)))),
  };
}

const [slice] = process.argv.slice(2);
if (slice) {
  console.log('The Helios slice');
  console.table(lend(resolve(process.env.INIT_CWD ?? '', slice)));
} else {
  console.log(
    'Give the path of the Helios slice to replay it too; docs/performance.md says where to get it.',
  );
}
console.log(`GPU time of ${PROJECTS} busy projects against their weights`);
console.table(CASES.map(fairness));
