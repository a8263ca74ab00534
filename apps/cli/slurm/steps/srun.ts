import { basename } from 'node:path';
import type { BerthClient } from '#client';
import { variablesIn } from '../../export-environment.js';
import { readAllocation, type Allocation } from '../allocation.js';
import { clientFor, findTargets } from '../job-ids.js';
import { refuse, say } from '../messages.js';
import { Options } from '../options/getopt.js';
import { givenByVariables, jobOptionsOf, syntaxOf } from '../options/job-options.js';
import { patienceMs, positive } from '../options/values.js';
import { HeldJob } from '../submit/held-job.js';
import type { Variables } from '../submit/variables.js';
import { placeStep, stepRequestOf, tasksOf, type Share, type StepRequest } from './layout.js';
import { runStep, type StepRun } from './run-step.js';
import { StepLog } from './step-log.js';

const QUIET_MS = 1000;
/** A step has these of its job. */
// prettier-ignore
const OF_THE_JOB = [
  'account', 'comment', 'constraint', 'dependency', 'hold', 'mem', 'mem-per-cpu', 'mem-per-gpu', 'mincpus', 'nice',
  'ntasks-per-gpu', 'partition', 'priority', 'reservation', 'wckey',
];

function awaitRoom(
  log: StepLog,
  request: StepRequest,
  allocation: Allocation,
  options: Options,
): Promise<Share[]> {
  const withinMs = options.read('immediate', patienceMs) ?? Infinity;
  const startedAtMs = performance.now();
  let hasTold = options.has('quiet');
  return log.take(
    (taken) => placeStep(request, allocation, taken),
    () => {
      const waitedMs = performance.now() - startedAtMs;
      if (waitedMs > withinMs) options.refuse('immediate', "other steps have the job's cores or GPUs");
      if (hasTold || waitedMs < QUIET_MS) return;
      hasTold = true;
      say(`step ${log.step} waits for cores or GPUs that other steps have; --overlap would share them`);
    },
  );
}

async function startStep(run: Omit<StepRun, 'step'>): Promise<number> {
  const { options, env } = run;
  const allocation = JSON.parse(env.SLURM_BRIDGE_ALLOCATION ?? '') as Allocation;
  const request = stepRequestOf(options, allocation, env);
  const log = allocation.stepLog === undefined ? undefined : new StepLog(allocation.stepLog);
  try {
    if (request.overlaps) log?.takeNothing();
    const shares =
      log && !request.overlaps
        ? await awaitRoom(log, request, allocation, options)
        : (placeStep(request, allocation, []) ?? []);
    const step = {
      id: log?.step ?? process.pid,
      allocation,
      request,
      shares,
      tasks: tasksOf(request, shares),
    };
    return await runStep({ ...run, step });
  } finally {
    log?.close();
  }
}

function checkStepOptions(options: Options): void {
  if (options.has('signal')) options.refuse('signal', 'is not supported for a step: give it to the job');
  if (options.has('time') && options.has('pty'))
    options.refuse('time', 'is not supported for a step on a terminal');
  for (const name of options.has('quiet') ? [] : OF_THE_JOB.filter((it) => options.has(it)))
    say(`--${name} has no effect on a step, which shares what its job has`);
}

/** The variables that a script of that job has. */
async function enter(client: BerthClient, typed: string): Promise<Variables> {
  const [target] = (await findTargets(client, [typed])).targets;
  if (!target) refuse(`--jobid: no job has the id ${typed}`);
  const { allocation, variables } = await readAllocation(client, target.job, target.tasks);
  return { ...variables, SLURM_BRIDGE_ALLOCATION: JSON.stringify(allocation) };
}

export async function srun(words: string[]): Promise<number> {
  const { given, rest: command } = syntaxOf('srun').read(words, true);
  const [program] = command;
  if (!program) refuse('no command is given, as in: srun hostname');
  const env = variablesIn(process.env, () => true);
  const ownId = env.SLURM_BRIDGE_ALLOCATION && env.SLURM_JOB_ID;
  const jobId = new Options(given).text('jobid') ?? ownId;
  // In a job, SLURM_ variables describe that job.
  const options = jobOptionsOf([...(jobId ? [] : givenByVariables('srun', env)), ...given]);
  if (options.has('pty') && (options.read('ntasks', positive) ?? 1) > 1)
    say('--pty starts only the first task; run others with another srun');

  if (jobId) {
    checkStepOptions(options);
    const client = clientFor([jobId]);
    return startStep({
      client,
      options,
      command,
      env: jobId === ownId ? env : { ...env, ...(await enter(client, jobId)) },
    });
  }
  const client = clientFor();
  const job = await HeldJob.start(client, options, basename(program), command);
  // The job has seen to these.
  const rest = new Options(
    options.given.filter(({ name }) => !['nodes', 'nodelist', 'exclude', 'exclusive', 'time'].includes(name)),
  );
  return job.use(() =>
    startStep({ client, options: rest, command, env: job.environment, onLeave: () => job.release(1) }),
  );
}
