import type { Command } from 'commander';
import type { BerthClient } from '#client';
import { BerthError, commands, counted, formatLost, type Input, type NodeDetail } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags } from '../flags.js';
import { examples } from '../help.js';
import { formatDeadline } from '../output/format.js';
import { note, print } from '../output/print.js';

const LOOK_INTERVAL_MS = 2000;
const NAMED_HOLDERS = 5;

function held(amount: number, noun: string, names: string[]): string[] {
  const distinct = [...new Set(names)];
  const shown = distinct.length > NAMED_HOLDERS ? [...distinct.slice(0, NAMED_HOLDERS), '...'] : distinct;
  return amount === 0 ? [] : [`${counted(amount, noun)} (${shown.join(', ')})`];
}

function remaining({ attempts, holders, bundles, reservations }: NodeDetail): string {
  return [
    ...held(
      attempts,
      'task',
      holders.map(({ job }) => job),
    ),
    ...held(
      bundles,
      'bundle',
      reservations.map(({ group }) => group),
    ),
  ].join(' and ');
}

function noteKeptResults({ name, keepsResultsUntilMs = 0 }: NodeDetail): void {
  if (keepsResultsUntilMs > Date.now())
    note(
      `${name} keeps the only copy of some results on its disk, until ${new Date(keepsResultsUntilMs).toISOString()}`,
    );
}

/** Returns only when it is safe to switch the machine off: it is empty, and nothing more can be placed on it. */
async function waitUntilEmpty(client: BerthClient, name: string): Promise<void> {
  let told = '';
  for (let waitMs = 0; ; waitMs = LOOK_INTERVAL_MS) {
    const node = await client.query('node.get', { node: name, waitMs }, { retryForMs: Infinity });
    if (node.state === 'RETIRED') return;
    if (!node.drain) throw new BerthError('undrained', `${name} was undrained, and takes work again`);
    const left = remaining(node);
    if (!left && node.state === 'DEAD')
      note(`${name} is dead; it will still be draining if its worker returns`);
    if (!left) return noteKeptResults(node);
    const deadline =
      node.drain.deadlineAtMs === undefined ? '' : `; the deadline is ${formatDeadline(node.drain)}`;
    const storing = node.holders.filter(({ released }) => released).length;
    const news = [
      left,
      storing && `${storing} still storing output or results`,
      node.lost && formatLost(node.lost),
    ]
      .filter(Boolean)
      .join('; ');
    if (news !== told) note(`${name} still holds ${news}${deadline}`);
    told = news;
  }
}

export function register(program: Command): void {
  program
    .command('drain')
    .summary('Empty a node, and place nothing more on it')
    .description(
      'Place nothing more on a node, and wait until it is empty. Fails if it is undrained meanwhile.',
    )
    .argument('<node>', "the node's name")
    .option(
      '--deadline <duration>',
      'kill and requeue what still runs after this long (default: let it finish)',
    )
    .option(
      '--grace <duration>',
      "how long before the deadline tasks get SIGTERM, if their job's own grace is not longer (default: 30s, at most half the deadline)",
    )
    .option('--reason <reason>', 'maintenance, preemption (needs a deadline) or idle (default: maintenance)')
    .option('-d, --detach', 'return once the drain is committed')
    .addHelpText(
      'after',
      examples('berth drain gpu-7 && ssh gpu-7 reboot', 'berth drain gpu-7 --deadline 30m --detach'),
    )
    .action(
      async (
        node: string,
        { detach, ...flags }: Omit<Input<'node.drain'>, 'node'> & { detach?: boolean },
      ) => {
        const input = { ...flags, node };
        checkFlags(commands['node.drain'].input, input, { node: 'the node' });
        const client = await connect();
        await client.command('node.drain', input);
        if (detach) return print(`${node} is draining`);
        await waitUntilEmpty(client, node);
        await print(`${node} is empty`);
      },
    );
}
