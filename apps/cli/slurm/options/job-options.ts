// Every option of sbatch, salloc and srun, and what becomes of it: it is honoured, refused, or remarked on.
import { own } from '#contracts';
import { say } from '../messages.js';
import { Options, Syntax, type Given } from './getopt.js';

export type JobCommand = 'sbatch' | 'salloc' | 'srun';

// prettier-ignore
const HONOURED = {
  all: [
    'account|A=', 'chdir|D=', 'comment=', 'constraint|C=', 'cpus-per-gpu=', 'cpus-per-task|c=', 'dependency|d=',
    'exclude|x=', 'exclusive?', 'gpus|G=', 'gpus-per-node=', 'gpus-per-task=', 'gres=', 'hold|H', 'job-name|J=', 'mem=',
    'mem-per-cpu=', 'mem-per-gpu=', 'mincpus=', 'nice?', 'nodelist|w=', 'nodes|N=', 'ntasks|n=', 'ntasks-per-gpu=',
    'ntasks-per-node=', 'overcommit|O', 'partition|p=', 'priority=', 'quiet|Q', 'reservation=', 'signal=',
    'tasks-per-node=', 'time|t=', 'verbose|v', 'wckey=',
  ],
  sbatch: [
    'array|a=', 'error|e=', 'export=', 'ignore-pbs', 'input|i=', 'no-requeue', 'open-mode=', 'output|o=', 'parsable',
    'requeue', 'test-only', 'wait|W', 'wait-all-nodes=', 'wrap=',
  ],
  salloc: ['immediate|I?', 'no-bell', 'no-shell', 'wait-all-nodes='],
  srun: [
    'disable-status|X', 'error|e=', 'exact', 'export=', 'immediate|I?', 'input|i=', 'jobid=', 'kill-on-bad-exit|K?',
    'label|l', 'open-mode=', 'output|o=', 'overlap', 'preserve-env|E', 'pty', 'quit-on-interrupt', 'relative|r=',
    'unbuffered|u', 'wait|W=',
  ],
};

interface Verdict {
  /** Why it is refused, or else why it has no effect. */
  refusal?: string;
  remark?: string;
  /** Values that are honoured all the same, and values that only get the remark. */
  honoured?: RegExp;
  harmless?: RegExp;
  only?: JobCommand;
}

const UNBOUND = {
  remark: 'Berth gives a job cores by number, and binds no process to any',
  honoured: /^((q|quiet),?)?(no|none)?$/,
};
const NO_MAIL = { remark: 'Berth sends no mail', honoured: /^none$/i };
const NO_TOPOLOGY = { refusal: 'Berth knows no sockets or switches; label the nodes, and use --constraint' };
const NO_IMAGE = { refusal: 'run a container with "berth run --image"' };
const NO_SETTINGS = { refusal: "Berth changes none of a node's settings for a job" };
const NO_HOOK = { refusal: 'put its commands in the script', honoured: /^none$/i, only: 'srun' } as const;
const NO_IDENTITY = { refusal: "a job's account follows from its token" };
const ONE_CLUSTER = { refusal: 'choose a cluster with "berth login"', honoured: /^(all|berth)$/ };

const OTHERS: Record<string, Verdict> = {
  'acctg-freq=': { remark: 'Berth measures every job in the same way' },
  'bb=': { refusal: 'Berth has no burst buffers' },
  'bcast?': { refusal: 'Berth copies no program to the nodes', only: 'srun' },
  'begin|b=': {
    refusal: 'Berth has no start times; use --hold, and "scontrol release" then',
    honoured: /^now$/i,
  },
  'clusters|M=': ONE_CLUSTER,
  'container=': NO_IMAGE,
  'container-image=': NO_IMAGE,
  'container-mounts=': NO_IMAGE,
  contiguous: NO_TOPOLOGY,
  'core-spec|S=': NO_SETTINGS,
  'cores-per-socket=': NO_TOPOLOGY,
  'cpu-bind=': UNBOUND,
  'cpu_bind=': UNBOUND,
  'cpu-freq=': NO_SETTINGS,
  'deadline=': { refusal: 'Berth removes no job for starting late' },
  'distribution|m=': {
    refusal: 'ranks are laid out only as block or cyclic',
    honoured: /^(block|cyclic|\*)(:(block|f?cyclic|\*)){0,2}$/,
  },
  'epilog=': NO_HOOK,
  'export-file=': { refusal: 'export the variables, or use --export' },
  'extra-node-info|B=': NO_TOPOLOGY,
  'get-user-env?': { refusal: 'start the script with "#!/bin/bash -l" to read your login files' },
  'gid=': NO_IDENTITY,
  'gpu-bind=': {
    refusal: 'use --gpus-per-task to give each task its own GPUs',
    honoured: /^(verbose,)?none$/,
    harmless: /^(verbose,)?closest$/,
    remark: UNBOUND.remark,
  },
  'gpu-freq=': NO_SETTINGS,
  'gpus-per-socket=': NO_TOPOLOGY,
  'gres-flags=': { remark: UNBOUND.remark },
  'het-group=': { refusal: "all of a job's nodes are alike", only: 'srun' },
  'hint=': { remark: UNBOUND.remark },
  'kill-on-invalid-dep=': { remark: 'a job that can no longer run is always cancelled', honoured: /^yes$/i },
  'licenses|L=': {
    refusal: 'Berth counts resources by node; offer one with "berth worker --resource", and use --gres',
  },
  'mail-type=': NO_MAIL,
  'mail-user=': NO_MAIL,
  'mem-bind=': UNBOUND,
  'mpi=': {
    refusal: 'Berth has no process management for MPI (PMI or PMIx)',
    honoured: /^none$/i,
    only: 'srun',
  },
  'multi-prog': { refusal: 'choose the program by SLURM_PROCID in a script', only: 'srun' },
  'network=': NO_SETTINGS,
  'no-kill|k?': { refusal: 'a job that loses a node is stopped whole', honoured: /^(off|no)$/ },
  'nodefile|F=': { refusal: 'give the path to --nodelist' },
  'ntasks-per-core=': { remark: UNBOUND.remark, honoured: /^1$/ },
  'ntasks-per-socket=': NO_TOPOLOGY,
  'oversubscribe|s': { remark: 'no two jobs share a core' },
  'prefer=': { remark: 'Berth chooses among all the nodes that suit' },
  'profile=': { remark: 'Berth measures every job in the same way', honoured: /^none$/i },
  'prolog=': NO_HOOK,
  'propagate?': { refusal: 'set limits with ulimit in the script', honoured: /^none$/i },
  'qos|q=': { remark: "Berth has no QOS; limits and shares are the project's" },
  reboot: NO_SETTINGS,
  'sockets-per-node=': NO_TOPOLOGY,
  'spread-job': { refusal: 'say how many nodes with --nodes' },
  'switches=': NO_TOPOLOGY,
  'task-epilog=': NO_HOOK,
  'task-prolog=': NO_HOOK,
  'threads-per-core=': { remark: UNBOUND.remark },
  'time-min=': { remark: 'the job always gets its whole --time' },
  'tmp=': { refusal: 'Berth does not know the disks of nodes; label those, and use --constraint' },
  'uid=': NO_IDENTITY,
  'use-min-nodes': {},
  'x11?': { refusal: 'reach a port of the job with "berth forward"' },
};

/** The variables that are not named after their option. */
const VARIABLE_NAMES: Record<string, string> = {
  array: 'ARRAY_INX',
  mem: 'MEM_PER_NODE',
  switches: 'REQ_SWITCH',
  time: 'TIMELIMIT',
  verbose: 'DEBUG',
};
// prettier-ignore
const HAS_VARIABLE = new Set([
  'account', 'acctg-freq', 'clusters', 'constraint', 'container', 'core-spec', 'cpus-per-gpu', 'distribution', 'error',
  'exclusive', 'export', 'get-user-env', 'gpu-bind', 'gpu-freq', 'gpus', 'gpus-per-node', 'gpus-per-task', 'gres',
  'gres-flags', 'hint', 'ignore-pbs', 'input', 'job-name', 'mem-bind', 'mem-per-cpu', 'mem-per-gpu', 'network', 'no-kill',
  'no-requeue', 'open-mode', 'output', 'overcommit', 'partition', 'profile', 'qos', 'requeue', 'reservation', 'signal',
  'spread-job', 'threads-per-core', 'wait', 'wckey', ...Object.keys(VARIABLE_NAMES),
]);

const USAGES = {
  sbatch: 'sbatch [OPTIONS] [SCRIPT [ARGUMENTS]]',
  salloc: 'salloc [OPTIONS] [COMMAND [ARGUMENTS]]',
  srun: 'srun [OPTIONS] COMMAND [ARGUMENTS]',
};

const nameOf = (spelled: string): string => spelled.replace(/(\|\w)?[=?]?$/, '');
const VERDICTS = Object.fromEntries(Object.entries(OTHERS).map(([spelled, it]) => [nameOf(spelled), it]));

function spellingsOf(command: JobCommand): string[] {
  const others = Object.keys(OTHERS).filter((spelled) => (OTHERS[spelled]?.only ?? command) === command);
  return [...HONOURED.all, ...HONOURED[command], ...others].sort();
}

export function syntaxOf(command: JobCommand): Syntax {
  const refused = Object.keys(VERDICTS).filter((name) => VERDICTS[name]?.refusal && name !== 'distribution');
  return new Syntax(USAGES[command], spellingsOf(command), new Set(refused));
}

/** The options that variables such as SBATCH_PARTITION give. */
export function givenByVariables(command: JobCommand, env: NodeJS.ProcessEnv): Given[] {
  const syntax = syntaxOf(command);
  const prefix = command === 'srun' ? 'SLURM' : command.toUpperCase();
  return spellingsOf(command)
    .map(nameOf)
    .filter((name) => HAS_VARIABLE.has(name))
    .flatMap((name) => {
      const origin = `${prefix}_${VARIABLE_NAMES[name] ?? name.toUpperCase().replaceAll('-', '_')}`;
      const value = env[origin];
      if (value === undefined) return [];
      if (syntax.takesValue(name) && name !== 'exclusive') return value ? { name, value, origin } : [];
      return /^(|yes|exclusive|user|mcs|0*[1-9]\d*)$/i.test(value) ? { name, value: undefined, origin } : [];
    });
}

/** Later options win. Refuses those that cannot be honoured, and remarks on those that cannot matter. */
export function jobOptionsOf(given: readonly Given[]): Options {
  const options = new Options(
    given.map((it) => (it.name === 'tasks-per-node' ? { ...it, name: 'ntasks-per-node' } : it)),
  );
  const remarks: string[] = [];
  for (const name of new Set(given.map((it) => it.name))) {
    const { refusal, remark, honoured, harmless } = own(VERDICTS, name) ?? {};
    const value = options.text(name);
    if (value !== undefined && honoured?.test(value)) continue;
    if (refusal && !harmless?.test(value ?? '')) options.refuse(name, `is not supported: ${refusal}`);
    if (remark) remarks.push(`${options.titleOf(name)} has no effect: ${remark}`);
  }
  if (!options.has('quiet')) remarks.forEach(say);
  return options;
}
