import { Backups } from '#testing';
import type { Figures } from '../figures.js';
import type { Rig, Scenario } from '../rig.js';

const WARM_TASKS = 5000;
const TASKS = 20_000;

/** With each table's indexes and TOAST. `total` also has Postgres's own catalogues. */
async function bytesByTable({ cluster }: Rig): Promise<Figures> {
  const rows = await new Backups(cluster).sql<{ name: string; bytes: string }>(
    'gcs',
    `SELECT relname AS name, pg_total_relation_size(relid) AS bytes FROM pg_stat_user_tables
     UNION ALL SELECT 'total', pg_database_size(current_database())`,
  );
  return Object.fromEntries(rows.map(({ name, bytes }) => [name, Number(bytes)]));
}

/** Each size is taken as its job ends: nothing is waited for, and nothing is vacuumed from here. */
export const storage: Scenario = {
  summary: "What gcs's database grows by for each task of an array that prints a line, on two real workers",
  once: true,
  cluster: { workers: 2 },
  async run(rig) {
    const shell = 'echo "task $BERTH_TASK_INDEX is done"';
    const empty = await bytesByTable(rig);
    await rig.api.run({ shell, array: WARM_TASKS, cpu: 0.25 });
    const warm = await bytesByTable(rig);
    await rig.api.run({ shell, array: TASKS, cpu: 0.25 });
    const full = await bytesByTable(rig);
    const grown = Object.entries(full)
      .map(([name, bytes]) => [`storage.${name}.bytesPerTask`, (bytes - (warm[name] ?? 0)) / TASKS] as const)
      .filter(([, bytes]) => bytes !== 0);
    return {
      ...Object.fromEntries(grown),
      'storage.fromEmpty.bytesPerTask': ((full.total ?? NaN) - (empty.total ?? NaN)) / (WARM_TASKS + TASKS),
      'storage.gcs.peak.mb': rig.memoryMb('gcs', 'VmHWM'),
    };
  },
};
