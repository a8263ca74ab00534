// Turns the options that sbatch, salloc and srun share into a job. Several nodes are a gang with a member on each.
import { resolve } from 'node:path';
import type { BerthClient, JobInput, NodeSummary } from '#client';
import {
  BerthError,
  didYouMean,
  formatSelectorTerm,
  jobInput,
  numberOfJob,
  own,
  parse,
  signalInput,
} from '#contracts';
import { refuse, say } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { expected, GRACE_MS, timeLimitMs, wholeNumber } from '../options/values.js';
import { isSelected, listNodes, partitionsOfNode } from '../partitions.js';
import { dependenciesOf } from './dependencies.js';
import { nodeTerms, selectorOf } from './selector.js';
import { countsOf, memoryOptionOf, sizeOf, wholeNodesOf } from './size.js';
import { jobVariablesOf } from './variables.js';

/** Ledgers hold this line, so the file must keep its place and its meaning. */
const JOB_COMMAND = ['/bin/bash', '-p', '-c', '. "$BERTH_PROGRAMS/slurm/job.bash"'];
const DEFAULT_NICE = 100;

/** The options behind the fields that the cluster may refuse. */
const OPTIONS_OF_FIELDS: Record<string, string[]> = {
  afterEach: ['dependency'],
  cpu: ['cpus-per-task', 'ntasks'],
  env: ['comment'],
  gpu: ['gres', 'gpus', 'gpus-per-node', 'gpus-per-task'],
  group: ['reservation'],
  memory: ['mem', 'mem-per-cpu', 'mem-per-gpu'],
  name: ['job-name'],
  priority: ['nice', 'priority'],
  project: ['account'],
  resources: ['gres'],
  selector: ['exclude', 'nodelist', 'constraint', 'partition'],
  signal: ['signal'],
  timeout: ['time'],
};

/** `B:` is for the script alone, and without it the signal is for the tasks of steps. */
function warningOf(typed: string): Pick<JobInput, 'signal' | 'signalTo'> {
  const [, flags = '', name, seconds = '60'] = /^(?:([BR]{1,2}):)?(\w+)(?:@(\d{1,5}))?$/i.exec(typed) ?? [];
  if (!name) expected('[B:]SIGNAL[@SECONDS]', typed);
  return {
    signal: `${parse(signalInput, name)}@${Math.max(1, Number(seconds))}s`,
    signalTo: /b/i.test(flags) ? 'main' : 'exec',
  };
}

function priorityOf(options: Options): number | undefined {
  if (options.last('nice', 'priority')?.name !== 'nice') return options.read('priority', wholeNumber);
  return options.read('nice', (typed) => 0 - (typed ? wholeNumber(typed) : DEFAULT_NICE));
}

async function resourcesOf(client: BerthClient, options: Options): Promise<JobInput> {
  let listing: Promise<NodeSummary[]> | undefined;
  const nodes = (): Promise<NodeSummary[]> => (listing ??= listNodes(client));
  const counts = countsOf(options);
  const { selector, namedNodes } = await selectorOf(options, nodes);
  const model = counts.gpuModel?.toLowerCase() ?? '';
  const suits = (node: NodeSummary): boolean =>
    isSelected(node, selector) &&
    (!model || node.gpus.some((gpu) => gpu.model.toLowerCase().includes(model)));
  const eligible = async (): Promise<NodeSummary[]> => (await nodes()).filter(suits);
  const asked = await sizeOf(options, counts, { namedNodes, eligible });
  const memory = memoryOptionOf(options);
  // All of a node's memory leaves none for other jobs.
  const wantsWhole = options.has('exclusive') ? 'exclusive' : memory?.bytes === 0 && memory.name;
  const whole = wantsWhole
    ? (wholeNodesOf(asked, await eligible()) ??
      options.refuse(wantsWhole, 'takes whole nodes, and too few that are alike can hold this job'))
    : undefined;
  const size = whole?.size ?? asked;
  const typed = counts.others.find(({ type }) => type !== undefined);
  if (typed) options.refuse('gres', `is not supported: only a GPU has a type, and not ${typed.name}`);
  return {
    cpu: whole ? `${whole.cpuMillis}m` : size.cpus,
    // Slurm ends a job that outgrows its memory, where Berth would give it more.
    ...(size.memoryBytes && { memory: size.memoryBytes, maxMemory: size.memoryBytes }),
    ...(size.gpus && { gpu: size.gpus, gpuModel: counts.gpuModel }),
    resources: Object.fromEntries(counts.others.map(({ name, count }) => [name, count])),
    selector: [...selector, ...nodeTerms('notin', whole?.larger ?? [])].map(formatSelectorTerm),
    ...(size.nodes > 1 && { gang: size.nodes, strategy: 'STRICT_SPREAD', endsWithLeader: true }),
    env: jobVariablesOf(options, counts, size),
  };
}

/** `words` are the script or the command, with its arguments. */
export async function requestOf(
  client: BerthClient,
  options: Options,
  defaultName: string,
  words: string[],
): Promise<JobInput> {
  const name = options.text('job-name') || defaultName;
  return {
    name,
    command: [...JOB_COMMAND, ...words],
    project: options.text('account') || undefined,
    cwd: resolve(options.text('chdir') ?? '.'),
    timeout: options.read('time', (typed) => (timeLimitMs(typed) ? `${timeLimitMs(typed)}ms` : undefined)),
    grace: `${GRACE_MS}ms`,
    ...options.read('signal', warningOf),
    priority: priorityOf(options),
    hold: options.has('hold'),
    group: options.text('reservation') || undefined,
    jobToken: true,
    ...(await resourcesOf(client, options)),
    ...(await dependenciesOf(client, options, name)),
  };
}

function refuseByOption(options: Options, error: unknown): never {
  if (!(error instanceof BerthError)) throw error;
  const [, field = '', cause = ''] = /^(\w+)[^:\n]*: (.*)/.exec(error.message) ?? [];
  const names = own(OPTIONS_OF_FIELDS, field) ?? [];
  const name = options.last(...names)?.name ?? (names.length === 1 ? names[0] : undefined);
  if (name) options.refuse(name, cause);
  throw error;
}

/** As far as that can be done without submitting it. */
export function checkRequest(options: Options, request: JobInput): void {
  try {
    parse(jobInput, request);
  } catch (error) {
    refuseByOption(options, error);
  }
}

/** Only the cluster knows which nodes it could launch, so a partition that has none is known to be wrong only afterwards. */
async function withdrawIfNoPartition(client: BerthClient, options: Options, job: string): Promise<void> {
  const asked = options.text('partition')?.split(',');
  const known = new Set(asked && (await listNodes(client)).flatMap(partitionsOfNode));
  if (!asked || known.size === 0 || asked.some((name) => known.has(name))) return;
  const cause = `no node has the label partition=${asked.join()}`;
  await client.command('job.cancel', { job, note: cause.slice(0, 500) });
  refuse(
    `${options.titleOf('partition')}: invalid partition: ${cause}${didYouMean(asked.join(), known) || '; "sinfo" lists them'}`,
  );
}

/** Gives the job's id. */
export async function submitRequest(
  client: BerthClient,
  options: Options,
  request: JobInput,
): Promise<string> {
  const { job, notice } = await client
    .command('job.submit', request)
    .catch((error: unknown) => refuseByOption(options, error));
  if (notice?.includes('suitable node')) await withdrawIfNoPartition(client, options, job);
  if (notice) say(`warning: job ${numberOfJob(job)} ${notice}`);
  return job;
}
