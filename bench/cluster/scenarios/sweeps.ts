import { writeFileSync } from 'node:fs';
import type { JobInput } from '#contracts';
import { Backups } from '#testing';
import { timeMs, type Figures } from '../figures.js';
import { memoryMbOf } from '../meters.js';
import type { Rig, Scenario } from '../rig.js';

const ROWS = 1_000_000;
const RATE_TASKS = 2000;

const rowOf = (index: number): string =>
  `/data/shard-${index % 1000}/sample-${index}.wav,0.00${index % 97},${index}`;

/** Held, so that only the submission is timed. */
async function submitFile({ cluster }: Rig): Promise<{ job: string; figures: Figures }> {
  writeFileSync(
    cluster.at('rows.csv'),
    ['input,lr,seed', ...Array.from({ length: ROWS }, (_, at) => rowOf(at))].join('\n'),
  );
  const run = cluster.spawn(['run', '--detach', '--hold', '--each', 'rows.csv', '--', 'true', '{input}']);
  let peakMb = 0;
  const meter = setInterval(() => (peakMb = memoryMbOf(run.child.pid ?? 0, 'VmHWM') || peakMb), 50);
  const tookMs = await timeMs(() => run.output()).finally(() => clearInterval(meter));
  return { job: run.stdout.trim(), figures: { 'sweep.submit.ms': tookMs, 'sweep.cli.peak.mb': peakMb } };
}

async function storedSize({ cluster }: Rig): Promise<Figures> {
  const sizes = `SELECT (sum(length(data)) / 1e6)::float AS "sweep.stored.mb",
    (sum(pg_column_size(data)) / 1e6)::float AS "sweep.onDisk.mb" FROM blobs`;
  const [row = {}] = await new Backups(cluster).sql<Figures>('gcs', sizes);
  return row;
}

export const sweeps: Scenario = {
  summary:
    'A CSV file of 1,000,000 rows: its submission, and tasks for its first and last rows on a real worker',
  cluster: { workers: 1 },
  async run(rig) {
    const { cluster } = rig;
    const { client } = cluster;
    const { job, figures } = await submitFile(rig);
    const event = await cluster.event('job.submitted', { job });
    const { command, parameters } = event.data.spec;
    const run = async (tasks: Partial<JobInput>): Promise<void> => {
      const { state } = await client.wait(await client.submit({ command, cpu: 0.02, ...tasks }));
      if (state !== 'SUCCEEDED') throw new Error(`a job ended as ${state}`);
    };
    const scattered = Array.from({ length: 1000 }, (_, at) => at * 1000);
    await run({ array: 100 });
    return {
      ...figures,
      ...(await storedSize(rig)),
      'sweep.event.bytes': JSON.stringify(event).length,
      'sweep.noRow.ms': await timeMs(() => run({})),
      'sweep.firstRow.ms': await timeMs(() => run({ parameters, array: 1 })),
      'sweep.lastRow.ms': await timeMs(() => run({ parameters, array: `${ROWS - 1}-${ROWS - 1}` })),
      'sweep.scatteredRows.ms': await timeMs(() => client.parameters(job, scattered)),
      ...(await rig.rate('sweep.arrayTasks', RATE_TASKS, () => run({ array: RATE_TASKS }))),
      ...(await rig.rate('sweep.tasks', RATE_TASKS, () => run({ parameters, array: RATE_TASKS }))),
    };
  },
};
