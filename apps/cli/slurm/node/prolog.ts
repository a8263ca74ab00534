// Runs on a job's first node, before its script. It writes the script's copy, and prints what job.bash is to evaluate.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { formatCommand } from '#contracts';
import { connectAsJob } from '../../connect.js';
import { readAllocation } from '../allocation.js';
import { fileNameOf, openModeOf } from '../file-names.js';
import { printLines, refuse } from '../messages.js';
import { defined, type Variables } from '../submit/variables.js';
import { scriptIn } from './script-copy.js';

/** Without these, their libraries follow an OMP_NUM_THREADS that the script sets. */
const OPENMP_FOLLOWERS = /^(MKL|OPENBLAS|NUMEXPR)_/;
/** torchrun would take its options from PET_ variables, which no script for Slurm expects. */
const NOT_FOR_THE_SCRIPT = /^(PET_|SLURM_BRIDGE_(SCRIPT_\d+|DEFAULTS|INPUT|OUTPUT|ERROR)$)/;

/** As the kernel reads `#!`. The copy is not run itself, since a temporary folder may forbid that. */
function interpreterOf(script: Buffer): string[] {
  const [, program = '', argument] =
    /^#![ \t]*(\S+)[ \t]*(.*?)[ \t]*$/m.exec(script.toString('utf8', 0, 4096)) ?? [];
  return argument ? [program, argument] : [program];
}

function streamsOf(env: Variables): Variables {
  const nameOf = (pattern: string | undefined): string | undefined => pattern && fileNameOf(pattern, env);
  return defined({
    SLURM_BRIDGE_STDIN: nameOf(env.SLURM_BRIDGE_INPUT),
    SLURM_BRIDGE_STDOUT: nameOf(env.SLURM_BRIDGE_OUTPUT),
    SLURM_BRIDGE_STDERR: nameOf(env.SLURM_BRIDGE_ERROR ?? env.SLURM_BRIDGE_OUTPUT),
    SLURM_BRIDGE_OPEN_MODE: openModeOf(env),
  });
}

export async function prolog(): Promise<undefined> {
  const env = defined(process.env);
  const client = connectAsJob() ?? refuse('this runs only at the start of a job');
  const { allocation, variables } = await readAllocation(
    client,
    env.BERTH_JOB_ID ?? '',
    env.BERTH_TASK_INDEX,
  );
  const folder = mkdtempSync(join(tmpdir(), 'slurm-'));
  const [script, path] = [scriptIn(env), join(folder, 'slurm_script')];
  writeFileSync(path, script, { mode: 0o700 });

  const defaults = env.SLURM_BRIDGE_DEFAULTS?.split(',').filter((name) => name in env) ?? [];
  const threads = defined(
    Object.fromEntries(defaults.map((name) => [name, !OPENMP_FOLLOWERS.test(name) && env[name]])),
  );
  const own = defined({
    ...variables,
    SLURM_BRIDGE_ALLOCATION: JSON.stringify({ ...allocation, stepLog: join(folder, 'steps'), threads }),
    SLURM_BRIDGE_NODE: allocation.nodes[0]?.name,
    SLURMD_NODENAME: allocation.nodes[0]?.host,
    SLURM_GTIDS: 0,
    SLURM_JOB_GPUS: env.CUDA_VISIBLE_DEVICES || undefined,
    SLURM_JOB_UID: process.getuid?.(),
    SLURM_JOB_GID: process.getgid?.(),
    SLURM_LOCALID: 0,
    SLURM_NODEID: 0,
    SLURM_PROCID: 0,
  });
  const unset = Object.keys(env).filter(
    (name) => NOT_FOR_THE_SCRIPT.test(name) || (defaults.includes(name) && !(name in threads)),
  );
  const set = Object.entries({ ...own, ...streamsOf({ ...env, ...own }) }).map((pair) => pair.join('='));
  await printLines([
    formatCommand(['unset', ...unset]),
    formatCommand(['export', ...set]),
    `${formatCommand(['set', '--', ...interpreterOf(script), path])} "$@"`,
  ]);
}
