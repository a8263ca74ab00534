import type { Command } from 'commander';
import { momentFlag } from '../audit/moment.js';
import { addUsageFlags } from '../audit/usage-flags.js';
import { count, repeated } from '../flags.js';
import { examples } from '../help.js';

const AT = [
  '--at <moment>',
  'a position, or a time such as 2026-03-01T14:30Z or "2h ago" (default: the end)',
  momentFlag,
] as const;

export function register(program: Command): void {
  const audit = program
    .command('audit')
    .description('Check the ledger and replay it, from a cluster or from an exported file');
  audit.addHelpText(
    'after',
    examples(
      'berth audit verify',
      'berth audit export > ledger.jsonl',
      'berth audit state --at 1200 --file ledger.jsonl',
    ),
  );
  const replaying = (name: string, description: string, ...lines: string[]): Command =>
    audit
      .command(name)
      .description(description)
      .option('--file <file>', 'read an export ("-" for standard input), and need no cluster')
      .option('--json', 'print JSON')
      .addHelpText('after', examples(...lines));

  replaying(
    'verify',
    'Check the hash chain and every invariant',
    'berth audit verify',
    'berth audit verify --file ledger.jsonl --head "$(cat head.txt)"',
    'berth audit verify --checkpoint audit.checkpoint',
  )
    .option(
      '--head <hash>',
      'a hash kept elsewhere, which the chain must pass through (repeatable)',
      repeated,
    )
    .option(
      '--checkpoint <file>',
      'check only the events after the head that this file records, and save the new head there',
    )
    .action(async (flags) => (await import('../audit/verify.js')).verify(flags));

  replaying(
    'state',
    'Rebuild the nodes, jobs and groups as they were',
    'berth audit state --at 1200',
    'berth audit state --at "2h ago" --json',
  )
    .option(...AT)
    .action(async (flags) => (await import('../audit/state.js')).state(flags));

  replaying(
    'history',
    'List the events of a job, node or group, with their actors and causes',
    'berth audit history gpu-7',
  )
    .argument('<name>', "the name of a node, group or job, or a job's id or its start")
    .action(async (name: string, flags) => (await import('../audit/history.js')).history(name, flags));

  replaying(
    'who',
    'List everyone who held a node, or one of its GPUs',
    'berth audit who --node gpu-7 --gpu 3 --at 2026-03-01T14:30Z',
  )
    .requiredOption('--node <name>', 'the node')
    .option('--gpu <index>', 'only the holders of this GPU', count)
    .option(...AT)
    .action(async (flags) => (await import('../audit/state.js')).who(flags));

  addUsageFlags(
    replaying(
      'usage',
      'Total the cores, memory and GPUs that were held, until the present or the end of the file',
      'berth audit usage --from 2026-03-01 --to 2026-04-01 --by project --csv',
    ),
  ).action(async (flags) => (await import('../audit/usage.js')).usage(flags, { isAudit: true }));

  audit
    .command('export')
    .description("Print the ledger and the autoscaler's events as JSON Lines, with their hashes")
    .addHelpText('after', examples('berth audit export > ledger.jsonl'))
    .action(async () => (await import('../audit/export.js')).exportEvents());
}
