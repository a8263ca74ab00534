import type { Command } from 'commander';
import { z } from 'zod';
import { cores, memory } from '#contracts';
import { connectLocally } from '../connect.js';
import { dashboardLink } from '../dashboard-link.js';
import { checkFlags } from '../flags.js';
import { examples } from '../help.js';
import { turnToLocalCluster } from '../login/destination.js';
import { note, print } from '../output/print.js';

const MAX_WORKERS = 256;
const MAX_GPUS = 128;

const upTo = (max: number): z.ZodType<number> =>
  z
    .string()
    .refine((count) => /^\d+$/.test(count) && Number(count) <= max, `must be a whole number from 0 to ${max}`)
    .transform(Number);

const sizes = z.object({
  workers: upTo(MAX_WORKERS).optional(),
  gpus: upTo(MAX_GPUS).optional(),
  cpu: cores.refine((amount) => amount > 0, 'must be above zero').optional(),
  memory: memory.refine((amount) => amount > 0, 'must be above zero').optional(),
});

interface Flags {
  detach?: boolean;
  workers?: string;
  gpus?: string;
  cpu?: string;
  memory?: string;
}

async function bringUp(flags: Flags): Promise<void> {
  checkFlags(sizes, flags);
  const checked = sizes.parse(flags);
  const { ClusterFolder, down, isUp, up, watch } = await import('#local-cluster');
  const folder = new ClusterFolder();
  const wasUp = isUp(folder);
  const interruption = new AbortController();
  const { signal } = interruption;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort());

  const onDownload = (name: string): void => note(`fetching ${name}, which this machine lacks`);
  const onUpgrade = (): void =>
    note('upgrading the cluster, which an earlier release started; its tasks run on');
  const size = {
    workers: checked.workers,
    gpus: checked.gpus,
    cpu: flags.cpu,
    memory: flags.memory,
  };
  await up(folder, { ...size, signal, onDownload, onUpgrade, onWait: note }).catch(async (error: unknown) => {
    if (!wasUp) await down(folder);
    throw error;
  });
  if (signal.aborted) {
    process.exitCode = 130;
    if (flags.detach && wasUp) return;
  } else {
    const how = flags.detach ? '"berth down"' : 'Ctrl-C';
    const link = await dashboardLink(connectLocally(folder));
    await print(
      `Berth is up at ${folder.read('cluster')?.httpUrl}, with its data in ${folder.path}. ${how} stops it.\n` +
        `Dashboard: ${link}`,
    );
    await turnToLocalCluster();
    if (flags.detach) return;
    await watch(folder, signal);
  }
  if (signal.aborted) await down(folder);
}

export function register(program: Command): void {
  program
    .command('up')
    .description('Start, resume or upgrade a local cluster, and restart whatever has died')
    .option('-d, --detach', 'return when it is ready, and leave it running')
    .option('--workers <count>', 'how many workers: as last time, or 1')
    .option('--cpu <cores>', "what each worker offers: as last time, or the machine's")
    .option('--memory <bytes>', "what each worker offers: as last time, or the machine's")
    .option('--gpus <count>', 'stand-in GPUs that each worker declares: as last time, or none')
    .addHelpText(
      'after',
      examples(
        'berth up --detach',
        'berth up --workers 3 --cpu 4 --memory 8Gi',
        'BERTH_DIR=/data/berth berth up',
      ),
    )
    .action(bringUp);
}
