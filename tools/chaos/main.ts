import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { hasOwnMounts, rerunWithOwnMounts } from './disk.js';
import { timeFailovers } from './failover.js';
import { flood } from './flood.js';
import { runTrial } from './trial.js';

function amount(typed: string): number {
  if (!/^\d+(\.\d+)?$/.test(typed)) throw new InvalidArgumentError('Expected a number.');
  return Number(typed);
}

const {
  seed,
  minutes,
  faults,
  withoutLeases = false,
  ...only
} = new Command('npm run chaos --')
  .description(
    'Injects faults into a real cluster, and checks its ledger against what clients and tasks saw.',
  )
  .option('--seed <number>', 'chooses the faults and the workload', amount, 1)
  .option('--minutes <number>', 'inject faults for this long (default: 1, without --faults)', amount)
  .option('--faults <count>', 'stop after this many faults', amount)
  .option('--without-leases', 'let every job overlap, but judge it as if it did not: the run should fail')
  .option('--failover', "only time the takeovers after the leader's kill -9")
  .option('--flood', "only flood a full queue, and print the answers' speed and the memory")
  .parse()
  .opts<{
    seed: number;
    minutes?: number;
    faults?: number;
    withoutLeases?: boolean;
    failover?: boolean;
    flood?: boolean;
  }>();

function conclude(problems: string[], hint: string): number {
  for (const problem of problems) console.log(`PROBLEM: ${problem}`);
  console.log(problems.length > 0 ? `FAILED${hint}` : 'PASSED');
  return Math.min(problems.length, 1);
}

async function chaos(): Promise<number> {
  const scratch = mkdtempSync(join(tmpdir(), 'berth-chaos-'));
  const rerun = hasOwnMounts() ? undefined : await rerunWithOwnMounts(scratch);
  const durationMs = (minutes ?? (faults === undefined ? 1 : Infinity)) * 60_000;
  const extent = { seed, faults: faults ?? Infinity, durationMs };
  const problems = rerun === undefined ? await runTrial(scratch, extent, withoutLeases) : [];
  if (problems.length === 0) rmSync(scratch, { recursive: true });
  return rerun ?? conclude(problems, ` with seed ${seed}; the logs and the history are in ${scratch}`);
}

const measure = only.failover ? timeFailovers : only.flood && flood;
// Clients that retry for ever would keep a failed run alive.
process.exit(measure ? conclude(await measure(), '') : await chaos());
