import type { Command } from 'commander';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('simulate')
    .description('Plan capacity: place a list of tasks on a list of nodes, without a cluster')
    .requiredOption('--nodes <file>', 'CSV with the columns sn, cpu_milli, memory_mib, gpu, model')
    .requiredOption(
      '--tasks <file>',
      'CSV with the columns name, cpu_milli, memory_mib, num_gpu, gpu_milli and optionally gpu_spec',
    )
    .option('--json', 'print every placement as JSON')
    .addHelpText('after', examples('berth simulate --nodes nodes.csv --tasks tasks.csv'))
    .action(async (flags: { nodes: string; tasks: string; json?: boolean }) => {
      const { readNodes, readTasks } = await import('../simulate/inputs.js');
      const { reportOf } = await import('../simulate/report.js');
      const report = reportOf(await readNodes(flags.nodes), await readTasks(flags.tasks));
      if (flags.json) {
        const unplaced = report.unplaced.map(({ name, row, reason }) => ({ task: name, row, reason }));
        return printJson({ ...report, unplaced });
      }
      const { formatReport } = await import('../simulate/summary.js');
      await print(await formatReport(report));
    });
}
