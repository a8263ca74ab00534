import type { Command } from 'commander';
import { connect } from '../connect.js';
import { count } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { forward, parsePorts } from '../tunnels/forward.js';

export function register(program: Command): void {
  program
    .command('forward')
    .summary("Reach a running task's port from here")
    .description(
      "Forward a local port to a port on a running task's node, until the job ends. The command listens on loopback and prints the address.",
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .argument(
      '[ports]',
      'LOCAL:REMOTE, or one port for both. LOCAL may be 0, for any free port. REMOTE may be "task", for the port that "run --port" gave the task (default: 0:task)',
    )
    .option('--task <index>', 'which task of several, by its index', count)
    .addHelpText(
      'after',
      examples('berth forward $id 8888:task', 'berth forward $id 6006', 'berth forward $id --task 0 0:8080'),
    )
    .action(async (job: string, typed: string | undefined, { task }: { task?: number }) => {
      const ports = parsePorts(typed);
      const client = await connect();
      await forward(client, { job: await client.findJob(job), task, ...ports });
    });
}
