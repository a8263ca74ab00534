import type { Command } from 'commander';
import type { BerthClient } from '#client';
import {
  BerthError,
  commands,
  counted,
  formatLost,
  type Input,
  type Maintenance,
  type NodeDetail,
} from '#contracts';
import { connect } from '../connect.js';
import { checkFlags } from '../flags.js';
import { examples } from '../help.js';
import { formatDeadline, formatDue } from '../output/format.js';
import { note, print } from '../output/print.js';
import { futureTimeFlag } from '../time-flags.js';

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

/** The time as it was understood, where the clock on the wall is not UTC. */
function localTimeOf(atMs: number): string {
  const at = new Date(atMs);
  if (at.getTimezoneOffset() === 0) return '';
  return `, which is ${at.toLocaleString('en-GB', { dateStyle: 'full', timeStyle: 'short' })} local time`;
}

/** What the node holds now, and will still hold when its maintenance begins. */
function tellStaying(node: NodeDetail, { deadlineAtMs }: Maintenance): string[] {
  const jobs = node.holders.flatMap(({ job, outlastsWindow }) => (outlastsWindow ? job : []));
  const [tasks] = held(jobs.length, 'task', jobs);
  const [bundles] = held(
    node.bundles,
    'bundle',
    node.reservations.map(({ group }) => group),
  );
  const unseen = node.attempts - node.holders.length;
  const fate =
    deadlineAtMs === undefined
      ? 'Without --deadline, the drain waits for what runs'
      : `What still runs at ${formatDue(deadlineAtMs)} is killed`;
  return [
    tasks && `${tasks} may not have ended by then. ${fate}`,
    unseen > 0 && `It runs ${counted(unseen, 'more task')}, too many to list`,
    bundles && `${bundles} will move only then`,
    !tasks && unseen === 0 && node.attempts > 0 && 'All that runs there now will have ended by then',
  ].flatMap((line) => line || []);
}

async function tellMaintenance(client: BerthClient, name: string): Promise<void> {
  const node = await client.query('node.get', { node: name });
  const { drain, maintenance } = node;
  if (!maintenance) return print(`${name} ${drain ? 'is draining' : 'was undrained meanwhile'}`);
  await print(`${name} will drain at ${formatDue(maintenance.atMs)}${localTimeOf(maintenance.atMs)}`);
  await print(
    drain
      ? `It is draining already, and stays so. To use it until then, run "berth undrain ${name}" and set the time again`
      : 'Until then it takes only jobs whose --timeout ends in time',
  );
  for (const line of tellStaying(node, maintenance)) await print(line);
}

type Flags = Omit<Input<'node.drain'>, 'node' | 'atMs'> & { at?: number; detach?: boolean };

export function register(program: Command): void {
  program
    .command('drain')
    .summary('Empty a node, and place nothing more on it')
    .description(
      'Stop placing work on a node, and wait until it is empty. The command fails if the node is undrained meanwhile. With --at, it schedules the drain and returns at once.',
    )
    .argument('<node>', "the node's name")
    .option(
      '--at <time>',
      'begin then, such as 18:00, +2h or "2027-03-01 18:00" (local, unless it has a zone); until then the node takes only what will finish',
      futureTimeFlag,
    )
    .option(
      '--deadline <duration>',
      'kill and requeue what still runs this long after the drain begins (default: let it finish)',
    )
    .option(
      '--grace <duration>',
      "how long before the deadline tasks get SIGTERM, if their job's own grace is not longer (default: 30s, at most half the deadline)",
    )
    .option('--reason <reason>', 'maintenance, preemption (needs a deadline) or idle (default: maintenance)')
    .option('-d, --detach', 'return once the drain is committed')
    .addHelpText(
      'after',
      examples(
        'berth drain gpu-7 && ssh gpu-7 reboot',
        'berth drain gpu-7 --deadline 30m --detach',
        'berth drain gpu-7 --at 18:00 --deadline 10m',
      ),
    )
    .action(async (node: string, { at, detach, ...flags }: Flags) => {
      const input = { ...flags, node, atMs: at };
      checkFlags(commands['node.drain'].input, input, { node: 'the node', atMs: '--at' });
      const client = await connect();
      await client.command('node.drain', input);
      if (at !== undefined) return tellMaintenance(client, node);
      if (detach) return print(`${node} is draining`);
      await waitUntilEmpty(client, node);
      await print(`${node} is empty`);
    });
}
