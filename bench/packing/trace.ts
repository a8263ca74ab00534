// Runs `berth simulate` on Alibaba's 2023 GPU trace: npm run bench:packing -- TRACE_FOLDER
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parse } from 'csv-parse/sync';
import { stringify } from 'csv-stringify/sync';
import { allocatedAt, arrivals, mean, type TraceRow } from './protocol.js';

const CLI = join(import.meta.dirname, '../../programs/cli.js');
const SEEDS = Array.from({ length: 10 }, (_, at) => 42 + at);
const MAX_RUN_SECONDS = 10;
/** Percent of GPUs allocated, by percent arrived. */
const TARGETS = { default: { 100: 95.23, 130: 95.5 }, gpuspec33: { 100: 87.84, 130: 95 } };

const [typedFolder] = process.argv.slice(2);
if (!typedFolder) {
  console.error('usage: npm run bench:packing -- TRACE_FOLDER (docs/performance.md says where to get it)');
  process.exit(2);
}
const folder = resolve(process.env.INIT_CWD ?? '', typedFolder);
const nodesFile = join(folder, 'openb_node_list_gpu_node.csv');
const read = (file: string): TraceRow[] => parse<TraceRow>(readFileSync(file), { columns: true });
const capacityMillis = read(nodesFile).reduce((sum, node) => sum + 1000 * Number(node.gpu), 0);

function run(tasks: TraceRow[]): { tasks: TraceRow[]; placed: Set<string>; seconds: number } {
  const scratch = mkdtempSync(join(tmpdir(), 'berth-packing-'));
  try {
    const tasksFile = join(scratch, 'tasks.csv');
    writeFileSync(tasksFile, stringify(tasks, { header: true }));
    const startMs = performance.now();
    const command = [CLI, 'simulate', '--nodes', nodesFile, '--tasks', tasksFile, '--json'];
    const output = execFileSync(process.execPath, command, { encoding: 'utf8', maxBuffer: 2 ** 28 });
    const seconds = (performance.now() - startMs) / 1000;
    const { placements } = JSON.parse(output) as { placements: { task: string }[] };
    return { tasks, placed: new Set(placements.map(({ task }) => task)), seconds };
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

const rounded = (value: number): number => Number(value.toFixed(2));
const results = Object.entries(TARGETS).flatMap(([list, targets]) => {
  const listed = read(join(folder, `openb_pod_list_${list}.csv`));
  const runs = SEEDS.map((seed) => run(arrivals(listed, capacityMillis, seed)));
  const slowest = Math.max(...runs.map(({ seconds }) => seconds));
  return Object.entries(targets).map(([arrived, target]) => {
    const percents = runs.map(({ tasks, placed }) =>
      allocatedAt(Number(arrived), tasks, placed, capacityMillis),
    );
    return {
      list,
      arrived: `${arrived}%`,
      mean: rounded(mean(percents)),
      lowest: rounded(Math.min(...percents)),
      highest: rounded(Math.max(...percents)),
      target,
      'slowest run (s)': rounded(slowest),
      met: mean(percents) >= target && slowest < MAX_RUN_SECONDS,
    };
  });
});
console.table(results);
process.exitCode = results.every(({ met }) => met) ? 0 : 1;
