import type { Command } from 'commander';
import { BerthError, formatCause, type StorageUsage } from '#contracts';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { describeDestination, destination } from '../login/destination.js';
import { describeCaller } from '../output/format.js';
import { note, print, printJson } from '../output/print.js';
import { formatStorage } from '../output/storage.js';
import { printTable } from '../output/table.js';

const LABELS: Record<string, string> = {
  httpUrl: 'Address',
  natsUrl: 'NATS',
  gatewayUrl: 'Workers join at',
  folder: 'Folder',
  supervisorPid: 'Supervisor pid',
  token: 'Token',
  natsUser: 'NATS user',
  natsPassword: 'NATS password',
};

const STORAGE_WAIT_MS = 3000;

/** Nothing for a token that may not know. This is the command for a cluster in trouble, so it does not wait long. */
async function askStorage(): Promise<StorageUsage | undefined> {
  const signal = AbortSignal.timeout(STORAGE_WAIT_MS);
  try {
    return await (await connect()).query('cluster.storage', {}, { signal, retryForMs: 0 });
  } catch (error) {
    if (error instanceof BerthError && ['forbidden', 'no-cluster'].includes(error.code)) return undefined;
    note(`cannot tell what takes the disk: ${signal.aborted ? 'gcs does not answer' : formatCause(error)}`);
    return undefined;
  }
}

async function printStorage(storage: StorageUsage | undefined): Promise<void> {
  if (storage) await print(`\n${await formatStorage(storage)}`);
}

async function show(flags: { json?: boolean; credentials?: boolean }): Promise<void> {
  const { ClusterFolder, isFrozen, lockHolder, runningProcesses } = await import('#local-cluster');
  const folder = new ClusterFolder();
  const record = folder.read('cluster');
  const to = destination();
  const commandsGoTo = { chosenBy: to.chosenBy, ...('url' in to ? { url: to.url } : { folder: to.folder }) };
  const lead = `Commands go to ${describeDestination(to)}.`;
  if (!record && 'url' in to && !flags.credentials) {
    if (!flags.json) await print(lead);
    const caller = await (await connect()).query('whoami', {});
    if (flags.json) return printJson({ commandsGoTo, storage: await askStorage() });
    await print(`It answers, and knows you as ${describeCaller(caller)}.`);
    return printStorage(await askStorage());
  }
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
  const processes = runningProcesses(folder).map((one) => ({
    name: one.name,
    pid: one.pid,
    frozen: isFrozen(one) || undefined,
  }));
  const storage = 'url' in to || processes.length > 0 ? await askStorage() : undefined;
  if (flags.json) return printJson({ ...facts, processes, commandsGoTo, storage });

  await print(lead);
  if ('url' in to) await printStorage(storage);
  await print('url' in to ? '\nThere is also a local cluster:' : '');
  for (const [name, value] of Object.entries(facts))
    await print(`${LABELS[name]?.padEnd(17)}${value ?? 'none'}`);
  if (processes.length === 0) return print('\nThe local cluster is down; "berth up" resumes it.');
  await print('');
  await printTable(processes, {
    PROCESS: ({ name }) => name,
    PID: ({ pid }) => pid,
    STATE: ({ frozen }) => frozen && 'frozen',
  });
  if ('folder' in to) await printStorage(storage);
}

export function register(program: Command): void {
  program
    .command('status')
    .description(
      "Show which cluster commands go to, what takes its disk, and the local cluster's addresses and processes",
    )
    .option('--credentials', "also show the administrator's token and the NATS user and password")
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth status', 'berth status --credentials --json'))
    .action(show);
}
