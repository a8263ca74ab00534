import { formatCommand } from '#contracts';

type Command = (words: string[]) => Promise<number | undefined>;

/** Each is loaded only when it is run, since tools call some of them many times a minute. */
export const COMMANDS: Record<string, () => Promise<Command>> = {
  sacct: async () => (await import('./reports/sacct.js')).sacct,
  salloc: async () => (await import('./submit/salloc.js')).salloc,
  sbatch: async () => (await import('./submit/sbatch.js')).sbatch,
  scancel: async () => (await import('./control/scancel.js')).scancel,
  scontrol: async () => (await import('./control/scontrol.js')).scontrol,
  sinfo: async () => (await import('./reports/sinfo.js')).sinfo,
  squeue: async () => (await import('./reports/squeue.js')).squeue,
  srun: async () => (await import('./steps/srun.js')).srun,
  sshare: async () => (await import('./reports/sshare.js')).sshare,
};

export const SCRIPT_MARK = '# Written by "berth slurm install".';

/**
 * The program that stands for a command. In a job it runs the node's own Berth, and elsewhere `installed`, or else the one that it lies in.
 * Any shell but bash would drop exported functions such as `module`, and -p keeps this one from obeying them.
 */
export function scriptOf(command: string, installed?: { node: string; programs: string }): string {
  const [node, programs] = installed
    ? [formatCommand([installed.node]), formatCommand([installed.programs])]
    : ['node', '${0%/*}/../..'];
  return [
    '#!/bin/bash -p',
    SCRIPT_MARK,
    `_node=${node} _programs=${programs}`,
    `exec "\${BERTH_NODEJS:-$_node}" "\${BERTH_PROGRAMS:-$_programs}/slurm.js" ${command} "$@"\n`,
  ].join('\n');
}
