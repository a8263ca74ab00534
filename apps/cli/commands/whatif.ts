import { Option, type Command } from 'commander';
import { listed, repeated } from '../flags.js';
import { examples } from '../help.js';
import { periodEdge, POLICIES, PROJECT_SOURCES, type WhatifFlags } from '../whatif/flags.js';
import { SACCT_COMMAND } from '../whatif/logs/sacct-command.js';

const NODES = `
Nodes are written as count=2,cpu=64,memory=512Gi,gpu=8,gpu-model=H100,price=30, with the price of one for an hour.
What is left out comes from like=NODE, or from a node with that model. For an SWF log, cpu=28 is 28 processors.

To dump a Slurm cluster's last 30 days:
  ${SACCT_COMMAND.join('\n  ')} > jobs.psv`;

export function register(program: Command): void {
  program
    .command('whatif')
    .summary('Replay history with other nodes, projects or policy, and compare')
    .description(
      "Replay a history through Berth's scheduler in virtual time, with and without your changes, and compare waits, utilisation and cost. It reads the cluster's ledger, or a file, which needs no cluster. It changes nothing.",
    )
    .optionsGroup('The history:')
    .addOption(
      new Option('--swf <file>', 'a log in the Standard Workload Format, plain or gzip').conflicts([
        'sacct',
        'file',
      ]),
    )
    .addOption(new Option('--sacct <file>', 'a dump by "sacct -P", plain or gzip').conflicts('file'))
    .option('--file <file>', 'what "berth audit export" wrote')
    .option('--since <time>', 'such as 2026-03-01 or "7d ago", or 30d into an SWF log', periodEdge)
    .option('--until <time>', 'the end of the period, exclusive', periodEdge)
    .option('--nodes <nodes>', 'the nodes that a log or dump ran on (repeatable)', repeated)
    .option(
      '--price <which=amount>',
      'what a node costs an hour: H100=30, gpu-[01-04]=30, or 2 for the rest (repeatable)',
      repeated,
    )
    .addOption(
      new Option(
        '--projects-from <field>',
        "what a project is (default: a dump's account; none in a log)",
      ).choices(PROJECT_SOURCES),
    )
    .option('--columns <names>', 'those of a dump with no header, as sacct --format lists them', listed)
    .option('--partition <names>', 'only the jobs of these partitions of a dump', listed)
    .option('--any-gpu', 'let every job take GPUs of any model, in both replays')
    .optionsGroup('Changes:')
    .option('--add-gpus <model=count>', 'more GPUs, in copies of a node that has them (repeatable)', listed)
    .option('--add-nodes <nodes>', 'more nodes (repeatable)', repeated)
    .option('--remove-nodes <nodes>', 'such as gpu-[01-04], or gpu-model=A100,count=2 (repeatable)', repeated)
    .option('--weight <project=weight>', "a project's weight (repeatable)", listed)
    .option('--preemptible <project>', "make a project's jobs preemptible (repeatable)", listed)
    .option(
      '-f, --apply <file>',
      'Projects, and NodeTypes for like=, as for "berth apply" (repeatable)',
      repeated,
    )
    .addOption(
      new Option(
        '--policy <policy>',
        'easy is first come, first served, with backfill (default: fair)',
      ).choices(POLICIES),
    )
    .optionsGroup('Output:')
    .option('--html <file>', 'also write one self-contained page with charts')
    .option('--starts <file>', 'also write CSV with job, submit and start, in seconds, with the changes')
    .option('--json', 'print the figures as JSON')
    .addHelpText('after', NODES)
    .addHelpText(
      'after',
      examples(
        'berth whatif --since "30d ago" --add-gpus H100=16 --html whatif.html',
        'berth whatif --file ledger.jsonl --weight vision=2',
        'berth whatif --sacct jobs.psv --nodes count=20,cpu=64,memory=512Gi,gpu=8,gpu-model=a100 -f projects.yaml',
        'berth whatif --swf log.swf.gz --policy easy --starts starts.csv',
      ),
    )
    .action(async (flags: WhatifFlags) => (await import('../whatif/whatif.js')).whatif(flags));
}
