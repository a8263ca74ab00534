import { counted, formatBytes, formatMillis } from '#contracts';
import { shapeKey } from '#domain/packing';
import { formatTable } from '../output/table.js';
import type { Report, Reason, Use } from './report.js';

const SHOWN_SHAPES = 10;
const REASONS: Record<Reason, string> = {
  'no-room': 'no room left',
  'too-large': 'too large for any node',
  'no-such-gpu': 'no node has such a GPU',
};

export async function formatReport({
  placements,
  unplaced,
  nodes,
  resources,
  models,
}: Report): Promise<string> {
  const total = placements.length + unplaced.length;
  const amounts = [
    { name: 'GPUs', format: formatMillis, ...resources.gpuMillis },
    { name: 'Cores', format: formatMillis, ...resources.cpuMillis },
    { name: 'Memory', format: formatBytes, ...resources.memoryBytes },
  ].filter(({ capacity, requested }) => capacity + requested > 0);
  const sections = [
    `Placed ${placements.length} of ${counted(total, 'task')} on ${nodes.used} of ${counted(nodes.total, 'node')}.`,
    await formatTable(amounts, {
      RESOURCE: ({ name }) => name,
      CAPACITY: ({ format, capacity }) => format(capacity),
      REQUESTED: ({ format, requested }) => format(requested),
      ALLOCATED: ({ format, allocated }) => format(allocated),
      USED: percentUsed,
    }),
  ];
  if (models.length > 0) {
    sections.push(
      await formatTable(models, {
        MODEL: ({ model }) => model || '(none given)',
        GPUS: ({ capacity }) => formatMillis(capacity),
        ALLOCATED: ({ allocated }) => formatMillis(allocated),
        USED: percentUsed,
      }),
    );
  }
  if (unplaced.length > 0) sections.push(await formatUnplaced(unplaced));
  return sections.join('\n\n');
}

function percentUsed({ capacity, allocated }: Use): string {
  return capacity > 0 ? `${((100 * allocated) / capacity).toFixed(2)}%` : '-';
}

async function formatUnplaced(unplaced: Report['unplaced']): Promise<string> {
  const byShape = new Map<string, Report['unplaced'][number] & { tasks: number }>();
  for (const task of unplaced) {
    const key = shapeKey(task.demand);
    const entry = byShape.get(key) ?? { ...task, tasks: 0 };
    entry.tasks += 1;
    byShape.set(key, entry);
  }
  // What can never run comes first: it is more often a mistake in the file than a lack of nodes.
  const sorted = [...byShape.values()].sort(
    (a, b) => Number(a.reason === 'no-room') - Number(b.reason === 'no-room') || b.tasks - a.tasks,
  );
  const table = await formatTable(sorted.slice(0, SHOWN_SHAPES), {
    'NOT PLACED': ({ tasks }) => tasks,
    CORES: ({ demand }) => formatMillis(demand.cpuMillis),
    MEMORY: ({ demand }) => formatBytes(demand.memoryBytes),
    GPUS: ({ demand: { gpu } }) => gpu && formatMillis(gpu.count * gpu.shareMillis),
    MODELS: ({ demand }) => demand.gpu?.models?.join('|'),
    FIRST: ({ name }) => name,
    WHY: ({ reason }) => REASONS[reason],
  });
  const more = sorted.slice(SHOWN_SHAPES).reduce((sum, { tasks }) => sum + tasks, 0);
  return more > 0 ? `${table}\nand ${more} more; --json lists every task` : table;
}
