import { resolve } from 'node:path';
import { Argument, program } from 'commander';
import { medians, rounded, type Figures } from './figures.js';
import { measurePeers } from './peers.js';
import { Rig, type Scenario } from './rig.js';
import { groups, spread } from './scenarios/groups.js';
import { history } from './scenarios/history.js';
import { listing } from './scenarios/listing.js';
import { output } from './scenarios/output.js';
import { pipelines } from './scenarios/pipelines.js';
import { claims, placements, scale, sharing } from './scenarios/placements.js';
import { loss, restart } from './scenarios/recovery.js';
import { cold, idle } from './scenarios/rest.js';
import { sizes } from './scenarios/sizes.js';
import { soak } from './scenarios/soak.js';
import { squeue } from './scenarios/squeue.js';
import { stalls } from './scenarios/stalls.js';
import { start } from './scenarios/start.js';
import { storage } from './scenarios/storage.js';
import { sweeps } from './scenarios/sweeps.js';
import { isolated, lifecycles, processes } from './scenarios/tasks.js';

const SCENARIOS: Record<string, Scenario> = {
  placements,
  groups,
  spread,
  claims,
  lifecycles,
  processes,
  isolated,
  start,
  output,
  listing,
  squeue,
  cold,
  loss,
  idle,
  scale,
  sharing,
  sizes,
  stalls,
  pipelines,
  sweeps,
  storage,
  history,
  restart,
  soak,
};

program
  .name('npm run bench --')
  .addArgument(
    new Argument('[scenario...]', 'default: all but the slowest, and those that need root').choices(
      Object.keys(SCENARIOS),
    ),
  )
  .option('--runs <count>', 'of each quick scenario; the median is reported', '3')
  .option('--peers <folder>', 'also run the scripts for Ray and Nomad in this folder, and report ratios')
  .option('--profile <folder>', 'write a folder there for each service, with a CPU profile of each thread')
  .parse();
const options = program.opts<{ runs: string; peers?: string; profile?: string }>();
const chosen = Object.entries(SCENARIOS).filter(([name, { optional }]) =>
  program.args.length > 0 ? program.args.includes(name) : !optional,
);

const berth: Figures = {};
const peers: Figures = {};
const runs: Record<string, Figures[]> = {};
for (const [name, scenario] of chosen) {
  console.error(`${name}: ${scenario.summary}`);
  const measured: Figures[] = (runs[name] = []);
  while (measured.length < (scenario.once ? 1 : Number(options.runs)))
    measured.push(await Rig.run(scenario, options.profile && resolve(options.profile, name)));
  Object.assign(berth, medians(measured));
  // At once, since a shared machine's speed drifts.
  if (options.peers) Object.assign(peers, measurePeers(options.peers, Object.keys(medians(measured))));
}

const headline = Object.entries(berth).filter(([name]) => !name.includes('.cpu.'));
console.table(
  Object.fromEntries(
    headline.map(([name, value]) => {
      const peer = peers[name];
      return [name, { berth: value, ...(peer && { peer: rounded(peer), ratio: rounded(value / peer) }) }];
    }),
  ),
);
console.log(
  JSON.stringify({ berth, peers, runs }, (_, value: unknown) =>
    typeof value === 'number' ? rounded(value) : value,
  ),
);
// Simulated workers would go on trying to reconnect.
process.exit();
