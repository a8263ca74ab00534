import type { Command } from 'commander';

/** `berth worker` hands its arguments to the worker, which alone knows their meaning. */
export async function workerCommand(): Promise<Command> {
  const options = (await import(new URL('../worker/setup/options.js', import.meta.url).href)) as {
    workerCommand: () => Command;
  };
  return options.workerCommand();
}
