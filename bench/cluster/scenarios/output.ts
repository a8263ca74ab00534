import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BERTH } from '#testing';
import { percentile, type Figures } from '../figures.js';
import { memoryMbOf } from '../meters.js';
import type { Rig, Scenario } from '../rig.js';

const MB = 1e6;
/** Three times the default limit on stored output, so that most of it is cut behind the reader. */
const OUTPUT_MB = 3000;
const PROBED_MB = 600;
const QUIET_PROBES = 150;
const BETWEEN_PROBES_MS = 50;
const NUMBERS = 'seq inf';
/** About 25 MB/s. */
const PACED = `${NUMBERS} | perl -e 'while (read STDIN, $_, ${MB}) { print; select undef, undef, undef, 0.032 }'`;

/** From a submission until a worker has admitted its task, for one job after another. */
async function placementsMs(rig: Rig, name: string, goesOn: (done: number) => boolean): Promise<Figures> {
  const samples = [];
  for (; goesOn(samples.length); await sleep(BETWEEN_PROBES_MS)) {
    const startMs = performance.now();
    const started = rig.workers.whenStarted(rig.workers.started + 1);
    await Promise.all([
      rig.api.call('job.submit', { command: ['true'], selector: 'berth.dev/node=node-0' }),
      started,
    ]);
    samples.push(performance.now() - startMs);
  }
  return {
    [`${name}.placement.p50.ms`]: percentile(samples, 0.5),
    [`${name}.placement.p99.ms`]: percentile(samples, 0.99),
  };
}

/** Gives the peak memory of `berth run`. */
async function receive({ cluster }: Rig, source: string, megabytes: number): Promise<number> {
  const line = `${source} | head -c ${megabytes * MB}`;
  const run = spawn(BERTH, ['run', '--selector', 'berth.dev/node=local-1', '--shell', line], {
    env: { ...process.env, BERTH_DIR: cluster.folder.path },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  // Counted by another process, so that this one is free to time placements.
  const counter = spawn('wc', ['-c'], { stdio: [run.stdout, 'pipe', 'inherit'] });
  let peakMb = 0;
  const meter = setInterval(() => (peakMb = memoryMbOf(run.pid ?? 0, 'VmHWM') || peakMb), 200);
  const [[code], counted] = await Promise.all([once(run, 'exit'), counter.stdout.toArray()]);
  clearInterval(meter);
  if (code !== 0 || Number(counted.join('')) !== megabytes * MB)
    throw new Error(`berth run exited with ${code} after ${counted.join('').trim()} bytes`);
  return peakMb;
}

async function placementsBeside(rig: Rig, name: string, source: string): Promise<Figures> {
  let flows = true;
  const receiving = (): Promise<unknown> => receive(rig, source, PROBED_MB).finally(() => (flows = false));
  const [rate, placements] = await Promise.all([
    rig.rate(`${name}.mb`, PROBED_MB, receiving),
    placementsMs(rig, name, () => flows),
  ]);
  return { ...rate, ...placements };
}

export const output: Scenario = {
  summary: 'An attached run that prints 3 GB; then how long other jobs take to be placed beside such a run',
  cluster: { workers: 1 },
  async run(rig) {
    let cliMb = 0;
    const rate = await rig.rate(
      'output.mb',
      OUTPUT_MB,
      async () => (cliMb = await receive(rig, NUMBERS, OUTPUT_MB)),
    );
    const peaks = ['gcs', 'worker-gateway', 'local-1'].map((name) => [
      `output.${name}.peak.mb`,
      rig.memoryMb(name, 'VmHWM'),
    ]);
    await rig.workers.grow(1, { cpu: 32 });
    await placementsMs(rig, 'warm', (done) => done < QUIET_PROBES);
    return {
      ...{ ...rate, ...Object.fromEntries(peaks), 'output.cli.peak.mb': cliMb },
      ...(await placementsMs(rig, 'output.quiet', (done) => done < QUIET_PROBES)),
      ...(await placementsBeside(rig, 'output.paced', PACED)),
      ...(await placementsBeside(rig, 'output.flood', NUMBERS)),
    };
  },
};
