import type { Command } from 'commander';
import { BerthError } from '#contracts';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';
import { printTable } from '../output/table.js';

async function show(flags: { json?: boolean; credentials?: boolean }): Promise<void> {
  const { ClusterFolder, lockHolder, runningProcesses } = await import('#local-cluster');
  const folder = new ClusterFolder();
  const record = folder.read('cluster');
  if (!record)
    throw new BerthError('no-cluster', `no cluster is in ${folder.path}; start one with "berth up --detach"`);
  const { httpUrl, natsUrl, gatewayUrl, token, natsUser, natsPassword } = record;
  const facts = {
    httpUrl,
    natsUrl,
    gatewayUrl,
    folder: folder.path,
    supervisorPid: lockHolder(folder)?.pid,
    ...(flags.credentials && { token, natsUser, natsPassword }),
  };
  const processes = runningProcesses(folder).map(({ name, pid }) => ({ name, pid }));
  if (flags.json) return printJson({ ...facts, processes });

  for (const [name, value] of Object.entries(facts)) await print(`${name.padEnd(15)}${value ?? 'none'}`);
  if (processes.length === 0) return print('\nThe cluster is down; "berth up" resumes it.');
  await print('');
  await printTable(processes, { PROCESS: ({ name }) => name, PID: ({ pid }) => pid });
}

export function register(program: Command): void {
  program
    .command('status')
    .description("Show the local cluster's addresses and processes")
    .option('--credentials', "also show the administrator's token and the NATS user and password")
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth status', 'berth status --credentials --json'))
    .action(show);
}
