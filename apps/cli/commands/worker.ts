import type { Command } from 'commander';

export function register(program: Command): void {
  program
    .command('worker')
    .description('Add this machine to a cluster')
    // The worker reads its own options, `--help` too.
    .helpOption(false)
    .allowUnknownOption()
    .passThroughOptions()
    .argument('[options...]', 'see `berth worker --help`')
    .action(async (args: string[]) => {
      // In this process, so that signals reach the worker and its cgroup holds nothing else.
      process.argv.splice(2, Infinity, ...args);
      await import(new URL('../../../programs/worker.js', import.meta.url).href);
    });
}
