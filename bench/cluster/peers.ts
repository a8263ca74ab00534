import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import type { Figures } from './figures.js';

/** For each of Berth's figures: the peer's script and arguments, and the figure that it prints. */
const COUNTERPARTS: Record<string, { script: string[]; figure: string }> = {
  'groups.perSecond': { script: ['ray_bench.py', 'pg'], figure: 'groups_per_s' },
  'spread.p50.ms': { script: ['ray_bench.py', 'spread'], figure: 'roomy_p50_ms' },
  'processes.perSecond': { script: ['ray_bench.py', 'tasks'], figure: 'tasks_per_s' },
  'isolated.perSecond': { script: ['ray_bench.py', 'tasks'], figure: 'tasks_per_s' },
  'jobs.perSecond': { script: ['nomad_bench.py'], figure: 'allocs_per_s_1000_jobs_of_1' },
  'arrays.perSecond': { script: ['nomad_bench.py'], figure: 'allocs_per_s_100_jobs_of_100' },
};

/** Runs the peers' scripts for these figures, with the `python` and `nomad` on PATH. Each prints its medians as JSON. */
export function measurePeers(folder: string, names: string[]): Figures {
  const printed = new Map<string, Figures>();
  const figures: Figures = {};
  for (const [
    name,
    {
      script: [file = '', ...args],
      figure,
    },
  ] of Object.entries(COUNTERPARTS)) {
    if (!names.includes(name)) continue;
    const key = [file, ...args].join(' ');
    if (!printed.has(key)) {
      console.error(key);
      const output = execFileSync('python', [join(folder, file), ...args], {
        encoding: 'utf8',
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      printed.set(key, (JSON.parse(output) as { median: Figures }).median);
    }
    figures[name] = printed.get(key)?.[figure] ?? NaN;
  }
  return figures;
}
