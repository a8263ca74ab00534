import type { Variables } from './submit/variables.js';

/** What Slurm puts for the index of a job that is no array. */
const NO_INDEX = '4294967294';
const MAX_DIGITS = 10;

/** Fills a pattern such as `%x-%A_%3a.out` from the variables of a task, or of the script. A backslash turns that off. */
export function fileNameOf(pattern: string, env: Variables): string {
  if (pattern.includes('\\')) return pattern.replaceAll('\\', '');
  const { SLURM_JOB_ID: job, SLURM_STEP_ID: step } = env;
  const values: Record<string, string | undefined> = {
    A: env.SLURM_ARRAY_JOB_ID ?? job,
    a: env.SLURM_ARRAY_TASK_ID ?? NO_INDEX,
    J: step === undefined ? job : `${job}.${step}`,
    j: job,
    N: env.SLURM_BRIDGE_NODE,
    n: env.SLURM_NODEID,
    s: step ?? 'batch',
    t: env.SLURM_PROCID,
    u: env.SLURM_JOB_USER,
    x: env.SLURM_JOB_NAME,
    '%': '%',
  };
  return pattern.replace(/%(\d*)(.)/g, (whole, width: string, letter: string) => {
    const value = values[letter];
    if (value === undefined || !/[AaJjnst]/.test(letter)) return value ?? whole;
    return value.replace(/^\d+/, (digits) => digits.padStart(Math.min(Number(width), MAX_DIGITS), '0'));
  });
}

/** A job that runs again keeps what it wrote before, unless it asks otherwise. */
export function openModeOf(env: Variables, asked = env.SLURM_OPEN_MODE): 'append' | 'truncate' {
  return (asked ? asked.startsWith('a') : env.SLURM_RESTART_COUNT) ? 'append' : 'truncate';
}
