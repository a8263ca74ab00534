// What someone most likely meant by a command or flag that Berth does not have.
import type { Command } from 'commander';
import { closestTo } from '#contracts';
import { pathOf } from './help.js';

/** As Slurm, Docker and kubectl spell them. The first word of each is Berth's flag; the rest shows its use. */
const OTHER_FLAGS: [typed: string[], meant: string][] = [
  [['--time', '-t', '--time-limit', '--walltime'], '--timeout 1h30m'],
  [['--mem', '--mem-per-cpu', '--mem-per-gpu', '--ram'], '--memory 8Gi'],
  [['--gres', '--gpus', '-G', '--gpus-per-task', '--gpus-per-node', '--num-gpus'], '--gpu 2'],
  [['--gpu-type'], '--gpu-model A100'],
  [['--cpus-per-task', '-c', '--cpus', '--cores', '--num-cpus', '--threads'], '--cpu 4'],
  [['--dependency', '--depends-on', '--afterok'], '--after JOB'],
  [['--job-name', '-J'], '--name NAME'],
  [['--partition', '-p', '--queue', '--constraint', '-C', '--label'], '--selector KEY=VALUE'],
  [['--nodelist', '-w', '--node'], '--selector berth.dev/node=NAME'],
  [['--exclude', '-x'], '--selector berth.dev/node!=NAME'],
  [['--nodes', '-N', '--ntasks', '--ntasks-per-node'], '--gang 4'],
  [['-a'], '--array 1-100'],
  [['--account', '-A', '--namespace'], '--project NAME'],
  [['--nice', '--qos'], '--priority N'],
  [['--chdir', '-D'], '--cwd FOLDER'],
  [['--container-image', '--container', '--docker-image'], '--image python:3'],
  [['-v', '--volume', '--container-mounts', '--bind', '-B'], '--mount /data:/input:ro'],
  [['--container-workdir'], '--cwd FOLDER'],
  [['-o', '--error'], '--output PATTERN'],
  [['--wrap'], '--shell LINE'],
  [['--export'], '--env NAME=VALUE'],
  [['--requeue', '--retry'], '--retries N'],
  [['--reservation'], '--group NAME'],
  [['--interactive', '--tty', '-i', '-it'], '--pty'],
  [['--background', '--parsable'], '--detach'],
  [['--user', '-u'], '--owner NAME'],
  [['--me'], '--mine'],
  [['--states', '--status', '-t'], '--state running'],
  [['--format', '--output', '-o'], '--json'],
];

const OTHER_COMMANDS: [typed: string[], meant: string][] = [
  [['ps', 'ls', 'list', 'queue', 'squeue', 'qstat', 'sacct', 'history', 'get'], 'jobs'],
  [['kill', 'stop', 'rm', 'abort', 'scancel', 'qdel'], 'cancel'],
  [['submit', 'sbatch', 'qsub', 'launch'], 'run --detach'],
  [['srun'], 'run'],
  [['salloc', 'shell'], 'run --pty -- bash'],
  [['ssh'], 'exec'],
  [['sinfo', 'info', 'hosts', 'workers', 'gpus'], 'nodes'],
  [['describe', 'explain', 'inspect', 'show'], 'why'],
  [['tail', 'output', 'cat'], 'logs'],
  [['rerun', 'resubmit', 'restart'], 'retry'],
  [['scontrol', 'edit', 'modify'], 'update'],
  [['pause', 'suspend'], 'hold'],
  [['resume', 'unhold'], 'release'],
  [['seff', 'sstat', 'stats'], 'top'],
  [['sshare', 'fairshare', 'quota', 'quotas', 'projects', 'project', 'queues'], 'shares'],
  [['cp', 'download'], 'fetch'],
  [['port-forward'], 'forward'],
  [['cordon'], 'drain'],
  [['uncordon'], 'undrain'],
  [['start'], 'up'],
  [['version'], '--version'],
];

const firstWord = (text: string): string => text.replace(/ .*/, '');

function meantBy(typed: string, table: typeof OTHER_FLAGS, known: string[]): string | undefined {
  return table.find(([others, meant]) => others.includes(typed) && known.includes(firstWord(meant)))?.[1];
}

function flagsOf(command: Command): string[] {
  return command
    .createHelp()
    .visibleOptions(command)
    .flatMap(({ long }) => long ?? []);
}

export function suggestFlag(command: Command, typed: string): string {
  const flag = typed.replace(/=.*/s, '');
  const known = flagsOf(command);
  const meant = meantBy(flag, OTHER_FLAGS, known);
  if (meant) return `Did you mean ${firstWord(meant)}?${meant.includes(' ') ? ` For example: ${meant}` : ''}`;
  const bare = (text: string): string => text.replace(/^-+/, '');
  const closest = closestTo(bare(flag), known.map(bare));
  return closest ? `Did you mean --${closest}?` : `"${pathOf(command)} --help" lists the options`;
}

export function suggestCommand(command: Command, typed: string): string {
  const known = command
    .createHelp()
    .visibleCommands(command)
    .map((one) => one.name());
  const meant = meantBy(typed, OTHER_COMMANDS, [...known, ...flagsOf(command)]) ?? closestTo(typed, known);
  return meant
    ? `Did you mean "${pathOf(command)} ${meant}"?`
    : `"${pathOf(command)} --help" lists the commands`;
}
