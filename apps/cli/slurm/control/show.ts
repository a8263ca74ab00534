// `scontrol show`.
import { resolve } from 'node:path';
import type { NodeSummary } from '#client';
import { LIMITS, numberOfJob } from '#contracts';
import { plain } from '../../output/print.js';
import { fileNameOf } from '../file-names.js';
import { formatHostList } from '../host-list.js';
import { clientFor } from '../job-ids.js';
import { printLines, refuse } from '../messages.js';
import { SLURM_VERSION, splitList, type Options } from '../options/getopt.js';
import { GRACE_MS, hostNames } from '../options/values.js';
import { CLUSTER_NAME, DEFAULT_PARTITION, listNodes, partitionsOfNode } from '../partitions.js';
import * as of from '../reports/job-fields.js';
import { addSpecs, queuedRows, rowsOfTargets, type JobRow } from '../reports/job-rows.js';
import { MIN_JOB_AGE_MS } from '../reports/job-states.js';
import {
  cpusOn,
  featureListOf,
  gresOn,
  megabytes,
  reasonOn,
  stateOf,
  usedCpusOn,
} from '../reports/node-fields.js';
import { formatMoment, formatSize, formatSpan } from '../reports/units.js';
import { defined } from '../submit/variables.js';
import { targetsNamed } from './each-job.js';

/** The lines of one thing, each of `Key=value` pairs. */
type Paragraph = Record<string, string | number | false | undefined>[];

const NONE = '(null)';
const CONFIG = {
  ClusterName: CLUSTER_NAME,
  JobRequeue: 1,
  KillWait: `${GRACE_MS / 1000} sec`,
  MaxArraySize: LIMITS.arraySize,
  MinJobAge: `${MIN_JOB_AGE_MS / 1000} sec`,
  MpiDefault: 'none',
  SLURM_VERSION,
};

function fileOf(row: JobRow, pattern: string | undefined): string | undefined {
  const { job, index, serial, nodes, spec } = row;
  const env = defined({
    ...{
      SLURM_JOB_ID: serial ?? (index === undefined && numberOfJob(job.id)),
      SLURM_ARRAY_JOB_ID: numberOfJob(job.id),
      SLURM_ARRAY_TASK_ID: index,
    },
    ...{ SLURM_JOB_NAME: job.name, SLURM_BRIDGE_NODE: nodes[0], SLURM_NODEID: 0, SLURM_PROCID: 0 },
  });
  return pattern && plain(resolve(spec?.cwd ?? '/', fileNameOf(pattern, { ...spec?.env, ...env })));
}

function paragraphOfJob(row: JobRow): Paragraph {
  const { job, spec, state, reason, nodes, nodeCount } = row;
  const { SLURM_BRIDGE_OUTPUT: output, SLURM_BRIDGE_ERROR: error = output } = spec?.env ?? {};
  const index = of.indexOf(row);
  return [
    {
      JobId: row.serial ?? numberOfJob(job.id),
      ArrayJobId: index && numberOfJob(job.id),
      ArrayTaskId: index,
      JobName: of.nameOf(row),
    },
    {
      UserId: job.owner,
      Priority: job.priority,
      Account: job.project,
      QOS: of.variableOf(row, 'SLURM_JOB_QOS', NONE),
    },
    { JobState: state, Reason: reason, Dependency: of.variableOf(row, 'SLURM_JOB_DEPENDENCY', NONE) },
    {
      Requeue: Number(!spec?.atMostOnce),
      Restarts: Math.max(0, (row.attempts ?? 1) - 1),
      BatchFlag: Number(!!output),
      ExitCode: of.exitCodeOf(row),
    },
    { RunTime: formatSpan(of.elapsedMsOf(row)), TimeLimit: of.timeLimitOf(row) },
    { SubmitTime: formatMoment(job.submittedAtMs) },
    { StartTime: formatMoment(row.startedAtMs), EndTime: formatMoment(of.expectedEndOf(row)) },
    { Partition: of.partitionOf(row) },
    { NodeList: of.nodeListOf(row) || NONE },
    { BatchHost: nodes[0] },
    {
      NumNodes: nodeCount,
      NumCPUs: of.cpusOf(row),
      NumTasks: of.variableOf(row, 'SLURM_NTASKS', String(nodeCount)),
      'CPUs/Task': of.variableOf(row, 'SLURM_CPUS_PER_TASK', '1'),
    },
    { TRES: of.tresOf(row) },
    { MinMemoryNode: formatSize(job.demand?.memoryBytes ?? 0) },
    { Command: of.commandOf(row) },
    { WorkDir: of.folderOf(row) },
    { Comment: of.variableOf(row, 'SLURM_JOB_COMMENT') || undefined },
    { StdErr: fileOf(row, error) },
    { StdOut: fileOf(row, output) },
  ];
}

function paragraphOfNode(node: NodeSummary): Paragraph {
  return [
    { NodeName: node.name },
    { CPUAlloc: usedCpusOn(node), CPUTot: cpusOn(node) },
    { AvailableFeatures: featureListOf(node) },
    { Gres: gresOn(node) },
    { NodeAddr: node.address, NodeHostName: node.name },
    { RealMemory: megabytes(node.capacity.memoryBytes), AllocMem: megabytes(node.used.memoryBytes) },
    { State: stateOf(node).toUpperCase() },
    { Partitions: partitionsOfNode(node).join() },
    { Reason: reasonOn(node) },
  ];
}

function paragraphOfPartition(name: string, all: NodeSummary[]): Paragraph {
  const nodes = all.filter((node) => partitionsOfNode(node).includes(name));
  return [
    { PartitionName: name },
    { AllowGroups: 'ALL', AllowAccounts: 'ALL', Default: name === DEFAULT_PARTITION ? 'YES' : 'NO' },
    { DefaultTime: 'NONE', MaxNodes: 'UNLIMITED', MaxTime: 'UNLIMITED' },
    { Nodes: formatHostList(nodes.map((node) => node.name)) || NONE },
    { State: 'UP', TotalCPUs: nodes.reduce((sum, node) => sum + cpusOn(node), 0), TotalNodes: nodes.length },
  ];
}

function printParagraphs(paragraphs: Paragraph[], options: Options): Promise<void> {
  const linesOf = (paragraph: Paragraph): string[] =>
    paragraph
      .map((line) =>
        Object.entries(defined(line))
          .map((pair) => pair.join('='))
          .join(' '),
      )
      .filter(Boolean);
  return printLines(
    paragraphs
      .map(linesOf)
      .map((lines) => (options.has('oneliner') ? lines.join(' ') : `${lines.join('\n   ')}\n`)),
  );
}

async function showJobs(ids: string[], options: Options): Promise<number> {
  const { client, targets, exitCode } = await targetsNamed(ids);
  const rows = await (ids.length > 0
    ? rowsOfTargets(client, targets, new Set(['tasks']))
    : queuedRows(client, {}));
  await addSpecs(client, rows);
  await printParagraphs(rows.map(paragraphOfJob), options);
  return exitCode;
}

function chosen(kind: string, known: string[], named: string[]): string[] {
  const stranger = named.find((name) => !known.includes(name));
  if (stranger) refuse(`no ${kind} is named ${stranger}`);
  return named.length > 0 ? named : known;
}

export async function show(words: string[], options: Options): Promise<number | undefined> {
  const [typed = '', ...names] = words.flatMap((word, at) => (at === 0 ? word.split('=') : word));
  const is = (entity: string): boolean => typed.length >= 3 && entity.startsWith(typed.toLowerCase());
  if (is('jobs') || is('jobid')) return showJobs(names.flatMap(splitList), options);
  if (is('hostnames'))
    await printLines(
      hostNames(
        names.join() || process.env.SLURM_JOB_NODELIST || refuse('show hostnames: the host list is empty'),
      ),
    );
  else if (is('hostlist')) await printLines([formatHostList(hostNames(names.join()))]);
  else if (is('config'))
    await printLines(Object.entries(CONFIG).map(([key, value]) => `${key.padEnd(23)} = ${value}`));
  else if (is('nodes') || is('partitions')) {
    const nodes = await listNodes(clientFor());
    const known = is('nodes')
      ? nodes.map(({ name }) => name)
      : [...new Set([DEFAULT_PARTITION, ...nodes.flatMap(partitionsOfNode)])];
    const wanted = new Set(chosen(is('nodes') ? 'node' : 'partition', known, hostNames(names.join())));
    const paragraphs = is('nodes')
      ? nodes.filter(({ name }) => wanted.has(name)).map(paragraphOfNode)
      : [...wanted].map((name) => paragraphOfPartition(name, nodes));
    await printParagraphs(paragraphs, options);
  } else refuse(`show ${typed} is not supported: use job, node, partition, config, hostnames or hostlist`);
  return undefined;
}
