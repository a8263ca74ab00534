import { resolve } from 'node:path';
import { Command, Option } from 'commander';
import { z } from 'zod';
import {
  BerthError,
  cores,
  demandFields,
  dictionary,
  durationMs,
  labels,
  memory,
  name,
  nodeOffer,
  parse,
  projectName,
  text,
  variableName,
} from '#contracts';

const path = text(4096).min(1).optional();
const folders = z
  .array(
    text(4096)
      .startsWith('/', 'must be an absolute path')
      .transform((folder) => resolve(folder)),
  )
  .max(256)
  .default([]);
const positiveDurationMs = durationMs.refine((ms) => ms > 0, 'must be above 0');
const whole = (min: number, max: number): z.ZodType<number> =>
  z.string().regex(/^\d+$/, 'expected a whole number').transform(Number).pipe(z.int().min(min).max(max));

/** `a=1,b=2`, given any number of times. */
const pairs = z.array(z.string()).transform((typed, context) => {
  const entries = typed
    .flatMap((each) => each.split(','))
    .map((pair) => pair.split(/=(.*)/s, 2).map((part) => part.trim()));
  for (const [index, [key, value]] of entries.entries()) {
    if (value === undefined) context.addIssue(`expected KEY=VALUE, got ${JSON.stringify(key)}`);
    else if (entries.findIndex(([other]) => other === key) < index) context.addIssue(`${key} is given twice`);
  }
  return Object.fromEntries(entries) as Record<string, string>;
});

const schema = z.object({
  join: z.array(z.string()),
  tokenFile: text(4096).min(1),
  name: name.optional(),
  dir: path,
  machineId: text(256).min(1).optional(),
  user: text(256).min(1).optional(),
  projectUser: pairs.pipe(dictionary(projectName, text(256).min(1), 1024)).optional(),
  homes: path,
  allowAccounts: z.boolean().default(false),
  allowMixedProjects: z.boolean().default(false),
  allowMount: folders,
  allowLocalImages: folders,
  imageCacheSize: memory.optional(),
  maxImageSize: memory.refine((amount) => amount > 0, 'must be above 0'),
  cpu: cores.optional(),
  memory: memory.optional(),
  label: pairs.pipe(labels).optional(),
  resource: pairs
    .transform((typed): unknown => typed)
    .pipe(demandFields.resources)
    .optional(),
  maxTasks: whole(1, 100_000),
  maxProcesses: whole(1, 4_194_304).optional(),
  address: nodeOffer.shape.address.optional(),
  gpus: whole(0, 128).optional(),
  gpuDevices: text(8192).optional(),
  gpuModel: text(64).min(1).optional(),
  gpuMemory: memory.optional(),
  allowAllGpus: z.boolean().default(false),
  cdiDir: z.array(text(4096).min(1)).max(64).optional(),
  devices: z.array(z.string()).default([]),
  secretsDir: path,
  passEnv: z
    .array(
      variableName.refine((each) => !each.startsWith('BERTH_'), "Berth's own variables are never passed on"),
    )
    .default([]),
  caFile: path,
  allowPlaintext: z.boolean().default(false),
  drainDeadline: durationMs.optional(),
  preemptionFile: path,
  preemptionDeadline: durationMs,
  orphanTimeout: durationMs.optional(),
  unheardTimeout: durationMs,
  keepResults: positiveDurationMs,
  healthCommand: text(8192).min(1).optional(),
  healthInterval: positiveDurationMs,
  healthTimeout: positiveDurationMs,
  enforce: z.enum(['auto', 'cgroup', 'sample']),
  cgroupRoot: path,
  cgroup: path,
  logLevel: z.enum(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent']),
});
export type WorkerOptions = z.output<typeof schema>;

const many = (typed: string, earlier: string[] = []): string[] => [...earlier, typed];

const EXAMPLES = `
Examples:
  berth worker --join wss://berth.example.com:7401 --token-file /etc/berth/worker.token --user berth-task
  berth worker --join ws://127.0.0.1:7401 --token-file token --name demo --gpus 4 --gpu-model A100

Signals: SIGTERM drains the node and exits once it is empty. SIGINT, or a second SIGTERM, stops its tasks now.
SIGUSR2 is a preemption notice.`;

export function workerCommand(): Command {
  return new Command('berth worker')
    .description('Add this machine to a cluster, and run the tasks that are placed on it.')
    .option('--join <url>', 'the worker gateway (required); several are tried in turn', many)
    .option('--token-file <file>', "a file that holds this node's worker token (required)")
    .option('--name <name>', 'the name of the node (default: the host name)')
    .option(
      '--dir <folder>',
      'for the journal, output and shipped folders (default: /var/lib/berth-worker/NAME as root, or ~/.berth-worker/NAME)',
    )
    .option(
      '--machine-id <id>',
      'an id that identifies this machine after a reboot, and that no copy of it has',
    )
    .option(
      '--user <user>',
      'the user whose groups tasks get, while each project has its own uid; required for a root worker',
    )
    .option('--project-user <project=user>', "an existing account for one project's tasks", many)
    .option('--homes <folder>', "holds each project's home (default: <dir>/homes)")
    .option('--allow-accounts', "run a job under the account that its owner's token is bound to")
    .option('--allow-mixed-projects', 'run several projects at once, even if they cannot be kept apart')
    .option('--allow-mount <folder>', 'let jobs mount what is in this folder into their images', many)
    .option('--allow-local-images <folder>', 'let jobs name images that are files in this folder', many)
    .option(
      '--image-cache-size <size>',
      'evict unused images when the cache is larger than this (default: 200Gi, or half of the disk if that is less)',
    )
    .option('--max-image-size <size>', 'the most that one image may unpack to', '100Gi')
    .option('--cpu <cores>', 'cores to offer (default: all)')
    .option('--memory <size>', 'memory to offer (default: the cgroup limit, or all)')
    .option('--label <key=value>', 'a label for selectors', many)
    .option('--resource <key=amount>', 'a custom resource to offer', many)
    .option('--max-tasks <count>', 'attempts to hold at once', '1024')
    .option(
      '--max-processes <count>',
      'processes and threads that one task may have, with a delegated cgroup (default: 32768, or half of what the machine has room for)',
    )
    .option(
      '--address <host>',
      'where the members of a gang reach this machine (default: the address from which it reaches the gateway)',
    )
    .option(
      '--gpu-devices <list>',
      'offer only these cards or MIG instances, by index or UUID (default: those of CUDA_VISIBLE_DEVICES, or all)',
    )
    .option('--gpus <count>', 'declare this many GPUs, in place of those that nvidia-smi lists')
    .option('--gpu-model <model>', 'the model of the declared GPUs')
    .option('--gpu-memory <size>', 'the memory of each declared GPU')
    .option('--allow-all-gpus', "leave every GPU's device files open to every task")
    .option(
      '--cdi-dir <folder>',
      'a folder of CDI files for GPUs in images; a later folder overrides an earlier one (default: /etc/cdi, /var/run/cdi)',
      many,
    )
    .option('--devices <file>', 'ResourceSlices in YAML or JSON', many)
    .option('--secrets-dir <folder>', 'holds <project>/<NAME> files (default: <dir>/secrets)')
    .option('--pass-env <name>', "pass one more of the worker's variables to tasks", many)
    .option(
      '--ca-file <file>',
      "the authority of the gateway's certificate (default: those that Node trusts)",
    )
    .option('--allow-plaintext', 'allow ws:// to another machine')
    .option('--drain-deadline <duration>', 'how long tasks may go on after SIGTERM (default: no limit)')
    .option('--preemption-file <file>', 'take it as a preemption notice when this file appears')
    .option('--preemption-deadline <duration>', 'how long tasks may go on after a preemption notice', '25s')
    .option(
      '--orphan-timeout <duration>',
      'how long tasks go on after the worker was killed (default: 15s for a task without a lease, and no limit for the rest)',
    )
    .option(
      '--unheard-timeout <duration>',
      'how long a task stays paused, with its lease lapsed, before it is killed',
      '24h',
    )
    .option(
      '--keep-results <duration>',
      "how long a task's folder stays on this machine when its results cannot be stored",
      '7d',
    )
    .option('--health-command <line>', 'a line for /bin/sh; while it fails, the node is quarantined')
    .option('--health-interval <duration>', 'the pause between runs of the health command', '1m')
    .option(
      '--health-timeout <duration>',
      'how long the health command may run before it counts as failed',
      '30s',
    )
    .option(
      '--enforce <how>',
      'auto, cgroup (limit memory, cores and processes) or sample (only memory)',
      'auto',
    )
    .addOption(new Option('--cgroup-root <folder>', 'read the cgroup tree here').env('BERTH_CGROUP_ROOT'))
    .option('--cgroup <path>', "the worker's cgroup under --cgroup-root (default: /)")
    .addOption(
      new Option('--log-level <level>', 'info, warn, error or silent').env('BERTH_LOG_LEVEL').default('info'),
    )
    .addHelpText('after', EXAMPLES)
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : 2));
}

export function readOptions(args: string[]): WorkerOptions {
  const typed = workerCommand().parse(args, { from: 'user' }).opts();
  let options: WorkerOptions;
  try {
    options = parse(schema, typed);
  } catch (error) {
    const asFlag = (field: string): string => `--${field.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
    throw new BerthError('invalid', (error as Error).message.replace(/^\w+(?=[:.[])/gm, asFlag));
  }
  if (options.gpus === undefined && (options.gpuModel ?? options.gpuMemory) !== undefined)
    throw new BerthError('invalid', '--gpus: is required with --gpu-model and --gpu-memory');
  if (options.cgroup !== undefined && options.cgroupRoot === undefined)
    throw new BerthError('invalid', '--cgroup-root: is required with --cgroup');
  return options;
}
