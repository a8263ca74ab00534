import { register } from 'node:module';
import { Command, InvalidArgumentError, Option } from 'commander';
import { PLANTS } from './plants/plants.js';

function wholeNumber(typed: string): number {
  if (!/^[1-9]\d{0,8}$/.test(typed)) throw new InvalidArgumentError('It must be from 1 to 999999999.');
  return Number(typed);
}

const options = new Command('simulate')
  .description("Runs Berth's services on a virtual clock, network and store, under seeded faults.")
  .option('--seeds <count>', 'how many seeds to run', wholeNumber, 100)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .addOption(
    new Option('--seed <seed>', 'replay one seed, and print all that happens')
      .argParser(wholeNumber)
      .conflicts(['seeds', 'from']),
  )
  .option('--keep-going', 'do not stop at the first failure')
  .addOption(new Option('--plant <fault>', 'put a fault in on purpose').choices(Object.keys(PLANTS)))
  .parse()
  .opts<{ seeds: number; from: number; seed?: number; keepGoing?: boolean; plant?: string }>();

if (options.plant) register('./plants/loader.js', import.meta.url, { data: PLANTS[options.plant] });
const { simulate } = await import('./simulate.js');

const [first, count] = options.seed ? [options.seed, 1] : [options.from, options.seeds];
const totals = { seeds: 0, failed: 0 };
const figures = new Map<string, number>();
while (totals.seeds < count && (totals.failed === 0 || options.keepGoing)) {
  const outcome = await simulate(first + totals.seeds++, options.seed ? console.log : undefined);
  for (const [name, value] of Object.entries(outcome.figures))
    figures.set(name, (figures.get(name) ?? 0) + value);
  if (totals.seeds === count) console.log(`seed ${outcome.seed} ends at the ledger hash ${outcome.hash}`);
  if (!outcome.failure) continue;
  totals.failed++;
  console.log(`seed ${outcome.seed} failed ${outcome.failure}`);
  console.log(
    `  replay: npm run simulate -- --seed ${outcome.seed}${options.plant ? ` --plant ${options.plant}` : ''}`,
  );
}
const { user, system } = process.cpuUsage();
const counted = [...figures].map(([name, value]) => `${Math.round(value)} ${name}`).join(', ');
console.log(
  `${totals.seeds} seeds, ${totals.failed} failed: ${counted}, ${((user + system) / 1e6).toFixed(1)} s of CPU`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
