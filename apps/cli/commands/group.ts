import type { Command } from 'commander';
import {
  BerthError,
  commands,
  counted,
  formatDemand,
  groupInput,
  type GroupDetail,
  type GroupInput,
} from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, repeated, wholeNumber } from '../flags.js';
import { examples } from '../help.js';
import { bundleOf } from '../jobs/bundle-flag.js';
import { confirmOthersJobs } from '../jobs/confirm.js';
import { unfinishedJobs } from '../jobs/list/read.js';
import { MOMENT_MS, whyWaiting } from '../jobs/watch.js';
import { ago } from '../output/format.js';
import { printListing } from '../output/listing.js';
import { note, print, printJson } from '../output/print.js';
import { printTable } from '../output/table.js';

type CreateFlags = Pick<GroupInput, 'project' | 'strategy' | 'priority'> & {
  bundle?: string[];
  wait?: boolean;
};

async function create(name: string, { bundle = [], wait, ...flags }: CreateFlags): Promise<void> {
  const input = { ...flags, name, bundles: bundle.map(bundleOf) };
  checkFlags(groupInput, input, { name: 'the name', bundles: '--bundle' });
  const client = await connect();
  const { notice } = await client.command('group.create', input);
  if (notice) note(`${name}: ${notice}`);
  if (!wait) return print(`${name} is queued`);
  const { state } = await client.query(
    'group.get',
    { group: name, waitMs: MOMENT_MS },
    { retryForMs: Infinity },
  );
  const reason = state === 'PENDING' && (await whyWaiting(client, name));
  if (reason) note(`${name}: ${reason}`);
  const group = await client.waitForGroup(name);
  if (group.state === 'REMOVED')
    throw new BerthError('group-removed', `${name} was removed before it was placed`);
  await print(`${name} is placed on ${counted(new Set(group.bundles.map(({ node }) => node)).size, 'node')}`);
}

const STATES: Record<GroupDetail['state'], string> = {
  PENDING: 'waiting to be placed',
  CREATED: 'placed',
  RESCHEDULING: 'being repaired',
  REMOVED: 'removed',
};

async function printGroup(group: GroupDetail): Promise<void> {
  await print(
    `${group.name} is ${STATES[group.state]}; strategy ${group.strategy}, project ${group.project}, owner ${group.owner}\n`,
  );
  await printTable([...group.bundles.entries()], {
    BUNDLE: ([index]) => index,
    NODE: ([, { node }]) => node ?? '-',
    TASKS: ([, { attempts }]) => attempts,
    RESERVES: ([, { demand }]) => formatDemand(demand),
  });
}

async function list({ json }: { json?: boolean }): Promise<void> {
  await printListing((await connect()).groups(), {
    json,
    whenEmpty: 'no groups',
    columns: {
      NAME: (group) => group.name,
      STATE: (group) => group.state,
      STRATEGY: (group) => group.strategy,
      PLACED: (group) => `${group.placed}/${group.size}`,
      PROJECT: (group) => group.project,
      OWNER: (group) => group.owner,
      CREATED: (group) => ago(group.createdAtMs),
    },
  });
}

async function remove(name: string, { reason, yes }: { reason?: string; yes?: boolean }): Promise<void> {
  const input = { group: name, note: reason };
  checkFlags(commands['group.remove'].input, input, { group: 'the name', note: '--reason' });
  const client = await connect();
  if (!yes) {
    const { state, position } = await client.query('group.get', { group: name });
    // Jobs of an earlier group of this name may still be stopping.
    const named = state === 'REMOVED' ? [] : await unfinishedJobs(client, { group: name });
    const jobs = named.filter((job) => job.position > position);
    const question = `Remove ${name}, and cancel ${counted(jobs.length, 'job')}?`;
    await confirmOthersJobs(client, jobs, { question, outcome: `${name} was not removed` });
  }
  await client.command('group.remove', input);
  await print(`${name} is removed`);
}

export function register(program: Command): void {
  const group = program
    .command('group')
    .description('Reserve bundles of resources as a placement group')
    .addHelpText(
      'after',
      examples(
        'berth group create training --bundle gpu=8,cpu=32,count=4 --wait',
        'berth run --group training --gpu 8 -- ./train',
      ),
    );
  group
    .command('create')
    .description('Queue a group, which is placed whole or not at all')
    .argument('<name>', "the group's name")
    .option(
      '--bundle <key=value,...>',
      'one bundle: cpu, memory, gpu, gpu-model, gpu-memory, claim, selector, count or a custom resource (repeatable)',
      repeated,
    )
    .option('--strategy <strategy>', 'PACK, SPREAD, STRICT_PACK or STRICT_SPREAD (default: PACK)')
    .option('--project <project>', 'the project that the group belongs to')
    .option('--priority <n>', 'higher goes first, within the project (default: 0)', wholeNumber)
    .option('--wait', 'return only once it is placed')
    .addHelpText(
      'after',
      examples(
        'berth group create pair --bundle cpu=1 --bundle cpu=1 --strategy STRICT_SPREAD --wait',
        "berth group create eval --bundle 'gpu=1,memory=16Gi,selector=zone in (a,b),count=8'",
      ),
    )
    .action(create);
  group
    .command('show')
    .description('Show a group, and where its bundles are')
    .argument('<name>', "the group's name")
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth group show training'))
    .action(async (name: string, flags: { json?: boolean }) => {
      const found = await (await connect()).query('group.get', { group: name });
      await (flags.json ? printJson(found) : printGroup(found));
    });
  group
    .command('list')
    .description('List the groups that are not removed')
    .option('--json', 'print a JSON array')
    .addHelpText('after', examples('berth group list'))
    .action(list);
  group
    .command('remove')
    .description('Remove a group, cancel its jobs and free its bundles')
    .argument('<name>', "the group's name")
    .option('--reason <text>', 'why, for the owners of its jobs and the ledger')
    .option('-y, --yes', "cancel other people's jobs in it without asking")
    .addHelpText(
      'after',
      examples('berth group remove training', "berth group remove eval --yes --reason 'demo is over'"),
    )
    .action(remove);
}
