// Fair shares and lending, in virtual time: npm run bench:sharing [-- HELIOS_SLICE.csv]
import { resolve } from 'node:path';
import { lend } from './helios.js';
import { saturate, type Saturation } from './saturation.js';
import { GPUS_PER_NODE } from './workload.js';

const PROJECTS = 20;
const SEEDS = [1, 2, 3];
const CASES: Omit<Saturation, 'projects' | 'seed'>[] = [
  { nodes: 16, days: 7, longestHours: 4 },
  { nodes: 64, days: 7, longestHours: 4 },
];

const percent = (share: number): number => Number((100 * share).toFixed(2));

function fairness(setUp: (typeof CASES)[number]): object {
  const runs = SEEDS.map((seed) => saturate({ ...setUp, projects: PROJECTS, seed }));
  const errors = runs.flatMap((run) => run.errors);
  const worst = errors.reduce((a, b) => (Math.abs(b.error) > Math.abs(a.error) ? b : a));
  return {
    GPUs: setUp.nodes * GPUS_PER_NODE,
    days: setUp.days,
    'longest job, h': setUp.longestHours,
    'most jobs': Math.max(...runs.map(({ jobs }) => jobs)),
    'least GPUs used %': percent(Math.min(...runs.map(({ gpuUtilisation }) => gpuUtilisation))),
    'mean error %': percent(errors.reduce((sum, { error }) => sum + Math.abs(error), 0) / errors.length),
    'worst error %': percent(worst.error),
    'its weight': worst.weight,
  };
}

const [slice] = process.argv.slice(2);
if (slice) {
  console.log('The Helios slice');
  console.table(lend(resolve(process.env.INIT_CWD ?? '', slice)));
} else {
  console.log('Give the path of the Helios slice to replay it too; docs/sharing.md says where to get it.');
}
console.log(`GPU time of ${PROJECTS} busy projects against their weights, over ${SEEDS.length} seeds`);
console.table(CASES.map(fairness));
